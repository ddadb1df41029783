// From indices to offsets, and from a mask to coordinates. Element is int64.
#include "indices.cuh"
#include "walk.cuh"

// A bad index gets this offset. It lies outside any table, and so does a sum with 31 others.
constexpr int64 NOWHERE = int64(1) << 57;

struct Wrapped {
  int64 index_dtype, size, step, first_offset;
};

// The views are the row-major result and the indices. A negative index counts from the end.
extern "C" __global__ void __launch_bounds__(WALK_THREADS)
offsets(int64* out, const void* indices, uint64* error_slot, const __grid_constant__ Walk<2> walk,
        const Wrapped dim) {
#pragma unroll 1
  for (int item = 0; item < UNITS_PER_THREAD<1>; ++item) {
    const Place<2> at = own_place<1>(walk, item);
    if (!at.lanes) return;
    const uint64 index = index_at(indices, at.offset[1], dim.index_dtype);
    const bool is_negative = int64(index) < 0 && dim.index_dtype != UINT64;
    const uint64 row = is_negative ? index + dim.size : index;
    const bool is_bad = row >= uint64(dim.size);
    if (is_bad) report_bad_index(error_slot, at.offset[0], index);
    out[at.offset[0]] = is_bad ? NOWHERE : dim.first_offset + int64(row) * dim.step;
  }
}

struct Mask {
  uint64 elements;
  int64 rows, rank;
  Divisor sizes[MAX_RANK];
};

// `counts` is the running sum of the row-major mask, and so numbers its true elements from 1.
extern "C" __global__ void __launch_bounds__(WALK_THREADS)
nonzero(int64* out, const int64* counts, const __grid_constant__ Mask mask) {
  uint64 place = uint64(blockIdx.x) * WALK_THREADS + threadIdx.x;
  if (place >= mask.elements) return;
  const int64 row = place ? counts[place - 1] : 0;
  if (counts[place] == row || row >= mask.rows) return;
#pragma unroll 1
  for (int64 dim = mask.rank - 1; dim >= 0; --dim) {
    out[row * mask.rank + dim] = split_off(place, mask.sizes[dim]);
  }
}
