// Sums, products and extremes. Element is int64, float32 or float64.
//
// A thread group reduces one row, or the slice of it that blockIdx.y picks. The result is
// [rows, slices], and a second launch reduces that again if there are several slices.
#include "extremes.cuh"
#include "row_terms.cuh"
#include "walk.cuh"

struct Reduction {
  // Where each row starts in the input, and where each term lies from there.
  Walk<1> rows, terms;
  GroupLayout groups;
  int64 length, slices, slice_terms;
};

struct Slice {
  const Reduction& plan;
  const ThreadGroup group;
  const uint64 row;
  const Place<1> start;

  __device__ explicit Slice(const Reduction& plan)
      : plan(plan),
        group(plan.groups),
        row(uint64(blockIdx.x) * group.count + group.index),
        start(locate<1>(plan.rows, row)) {}
  __device__ bool writes() const { return start.lanes && group.rank == 0; }
  __device__ int64 index() const { return row * plan.slices + blockIdx.y; }

  template <class Visit>
  __device__ void each_batch(int64 dtype, const void* input, Visit visit) const {
    const int64 begin = blockIdx.y * plan.slice_terms;
    const int64 end = start.lanes ? min(begin + plan.slice_terms, plan.length) : 0;
    const auto offset_of = [&](int64 term) {
      return start.offset[0] + locate<1>(plan.terms, term).offset[0];
    };
#pragma unroll 1
    for (Terms terms(group, begin, end); terms.has(0); terms.advance()) {
      visit(terms, terms.load(dtype, input, offset_of));
    }
  }
};

template <class T>
__device__ inline T divided(T sum, int64 count) {
  if constexpr (IS_FLOAT<T>) return sum / T(count);
  else return sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
sum(void* out, const void* input, const __grid_constant__ Reduction plan, int64 out_dtype,
    int64 input_dtype, int64 divisor) {
  const Slice slice(plan);
  LongSum own = 0;
  slice.each_batch(input_dtype, input, [&](const Terms& terms, const Batch& batch) {
    own += terms.sum(batch, [](Element value) { return value; });
  });
  const Element total = slice.group.sum(Wrapping<Element>(own));
  if (slice.writes()) store_as(out_dtype, out, slice.index(), divided(total, divisor));
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
product(void* out, const void* input, const __grid_constant__ Reduction plan, int64 out_dtype,
        int64 input_dtype) {
  const Slice slice(plan);
  LongSum own = 1;
  slice.each_batch(input_dtype, input, [&](const Terms& terms, const Batch& batch) {
#pragma unroll
    for (int i = 0; i < BATCH; ++i) own *= terms.has(i) ? batch.at[i] : 1;
  });
  own = slice.group.all_reduce(own, [](LongSum a, LongSum b) { return a * b; });
  if (slice.writes()) store_as(out_dtype, out, slice.index(), Element(own));
}

// NaN beats all else, and of equals the first wins. An index of -1 is no candidate.
__device__ inline Candidate better(Candidate a, Candidate b) {
  const bool a_holds = a.value != a.value || a.value >= b.value;
  const bool b_holds = b.value != b.value || b.value >= a.value;
  const bool b_wins = a.index < 0 || (b.index >= 0 && b_holds && (!a_holds || b.index < a.index));
  return {b_wins ? b.value : a.value, b_wins ? b.index : a.index};
}

// Either result may be null. For an input of slices' extremes, `origins` has their indices.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
extreme(void* out, int64* indices, const void* input, const int64* origins,
        const __grid_constant__ Reduction plan, int64 dtype, int64 flip) {
  const Slice slice(plan);
  Candidate best = {0, -1};
  slice.each_batch(dtype, input, [&](const Terms& terms, const Batch& batch) {
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const Element value = flipped(batch.at[i], flip);
      const bool wins = best.index < 0 || (best.value == best.value && !(value <= best.value));
      if (terms.has(i) && wins) best = {value, terms.at(i)};
    }
  });
  best = slice.group.all_reduce(best, [](Candidate a, Candidate b) { return better(a, b); });
  if (!slice.writes()) return;
  if (out) store_as(dtype, out, slice.index(), flipped(best.value, flip));
  if (origins) best.index = origins[slice.row * plan.length + best.index];
  if (indices) indices[slice.index()] = best.index;
}
