// A block's threads in groups of a power of two, each of which reduces one row of terms.
#pragma once
#include "types.cuh"

constexpr int BLOCK_THREADS = 256;

// Loads coalesce if neighbouring threads read neighbouring elements. So a group's threads are
// contiguous if a row's terms are. Otherwise the groups are interleaved.
struct GroupLayout {
  int64 log2_size, is_contiguous;
};

struct ThreadGroup {
  // The block has `count` groups, of which this is number `index`. The thread is number `rank` in
  // it, and its threadIdx.x is `stride` less than that of the next rank.
  uint32 size, count, stride, rank, index;

  __device__ explicit ThreadGroup(const GroupLayout& layout)
      : size(1u << layout.log2_size),
        count(BLOCK_THREADS >> layout.log2_size),
        stride(layout.is_contiguous ? 1 : count),
        rank(threadIdx.x / stride & (size - 1)),
        index(layout.is_contiguous ? threadIdx.x >> layout.log2_size : threadIdx.x & (count - 1)) {}

  // Gives each thread the group's values, combined in a fixed order. The whole block must call it.
  template <class T, class Combine>
  __device__ T all_reduce(T value, Combine combine) const {
    constexpr uint32 RADIX = 8;
    __shared__ T slots[BLOCK_THREADS];
#pragma unroll 1
    for (uint32 step = stride, left = size; left > 1; step *= RADIX, left /= RADIX) {
      const uint32 width = min(left, RADIX), first = threadIdx.x & ~((width - 1) * step);
      slots[threadIdx.x] = value;
      __syncthreads();
      value = slots[first];
#pragma unroll 1
      for (uint32 i = 1; i < width; ++i) value = combine(value, slots[first + i * step]);
      __syncthreads();
    }
    return value;
  }

  template <class T>
  __device__ T sum(T value) const {
    return all_reduce(value, [](T a, T b) { return a + b; });
  }
};
