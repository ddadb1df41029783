// One thread's share of a row's terms. It reads them in batches, so that several loads overlap.
#pragma once
#include "runtime_dtype.cuh"
#include "thread_groups.cuh"

constexpr int BATCH = 8;
using Batch = Pack<Element, BATCH>;
// The type that adds up the batches' sums. In float32, a long row would gather rounding errors.
using LongSum = Conditional<IS_FLOAT<Element>, float64, uint64>;

// The terms `first`, `first + step` and so on, as far as they are below `end`.
struct Terms {
  int64 first, step, end;

  __device__ Terms(const ThreadGroup& group, int64 begin, int64 end)
      : first(begin + group.rank), step(group.size), end(end) {}
  __device__ int64 at(int i) const { return first + i * step; }
  __device__ bool has(int i) const { return at(i) < end; }
  __device__ void advance() { first += BATCH * step; }

  // Zero stands for the terms past the end.
  template <class OffsetOf>
  __device__ Batch load(int64 dtype, const void* data, OffsetOf offset_of) const {
    int64 offsets[BATCH];
    Batch batch = {};
#pragma unroll
    for (int i = 0; i < BATCH; ++i) offsets[i] = offset_of(min(at(i), end - 1));
    read_as(dtype, data, [&](auto* from) {
#pragma unroll
      for (int i = 0; i < BATCH; ++i) batch.at[i] = widened(from[offsets[i]]);
    });
#pragma unroll
    for (int i = 0; i < BATCH; ++i) batch.at[i] = has(i) ? batch.at[i] : 0;
    return batch;
  }

  template <class Map>
  __device__ Wrapping<Element> sum(const Batch& batch, Map map) const {
    Wrapping<Element> sum = 0;
#pragma unroll
    for (int i = 0; i < BATCH; ++i) sum += has(i) ? map(batch.at[i]) : 0;
    return sum;
  }
};
