// Scans: running sums, products, logarithms of sums, and extremes. Element is int64, float32 or
// float64.
//
// The tensors are [outer, length, inner]. A group of `width` neighbouring threads takes one slice
// of one column, and scans `width` terms of it in each round. Loads coalesce within a group, or if
// `width` is 1, across the columns.
#include "extremes.cuh"
#include "runtime_dtype.cuh"

constexpr int SCAN_THREADS = 256;

enum Operation { SUM, PRODUCT, LOG_SUM_EXP };

struct Scan {
  int64 groups, length, inner, width, slices, slice_terms, out_dtype, input_dtype;
};

struct Place {
  bool is_used;
  // The thread's number in its group, and its slice's number in the column.
  int64 rank, slice;
  // The offset of its column's first term, and that of its slice in [outer, slices, inner].
  int64 start, group;

  __device__ explicit Place(const Scan& plan) {
    const int64 thread = int64(blockIdx.x) * SCAN_THREADS + threadIdx.x;
    group = thread / plan.width;
    rank = thread % plan.width;
    slice = group / plan.inner % plan.slices;
    start = group / plan.inner / plan.slices * plan.length * plan.inner + group % plan.inner;
    is_used = group < plan.groups;
  }
};

// Calls `write(offset, total)` for each of the thread's terms, which `read(offset, term)` gives.
// `carry` is the total of the earlier slices. Returns the total at the slice's end.
template <class T, class Read, class Combine, class Write>
__device__ inline T scan_slice(const Scan& plan, const Place& place, T carry, T nothing, Read read,
                               Combine combine, Write write) {
  __shared__ T totals[SCAN_THREADS];
  const int width = int(plan.width), rank = int(place.rank);
#pragma unroll 1
  for (int64 done = 0; done < plan.slice_terms; done += width) {
    const int64 term = place.slice * plan.slice_terms + done + rank;
    const bool has_term = place.is_used && term < plan.length;
    const int64 at = place.start + term * plan.inner;
    T total = has_term ? read(at, term) : nothing;
    if (rank == 0) total = combine(carry, total);
    carry = total;
    // Each step doubles the terms that a total covers. The last one only shares the carry.
#pragma unroll 1
    for (int reach = 1; width > 1 && reach <= width; reach *= 2) {
      totals[threadIdx.x] = total;
      __syncthreads();
      if (rank >= reach) total = combine(totals[threadIdx.x - reach], total);
      carry = totals[threadIdx.x | (width - 1)];
      __syncthreads();
    }
    if (has_term) write(at, total);
  }
  return carry;
}

__device__ inline Element read_element(const Scan& plan, const void* input, int64 at) {
  Element value = 0;
  read_as(plan.input_dtype, input, [&](auto* from) { value = Element(widened(from[at])); });
  return value;
}

template <class T>
__device__ inline T combined(int64 operation, T a, T b) {
  if constexpr (IS_FLOAT<T>) {
    // Of two equal infinities, the difference would be NaN.
    if (operation == LOG_SUM_EXP) return fmax(a, b) + log1p(exp(a == b ? T(0) : -fabs(a - b)));
  }
  return operation == SUM ? a + b : a * b;
}

template <class T>
__device__ inline T identity(int64 operation) {
  if constexpr (IS_FLOAT<T>) {
    if (operation == LOG_SUM_EXP) return -infinity();
  }
  return operation == PRODUCT;
}

// `carries` is [outer, slices, inner]. If `out` is null, each slice's total is written to it.
// Otherwise it holds their scan, or is null if there is one slice. `out` may be `input`.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 2)
scan(void* out, Element* carries, const void* input, const __grid_constant__ Scan plan,
     int64 operation) {
  using Total = Wrapping<Element>;
  const Place place(plan);
  const Total nothing = identity<Total>(operation);
  const bool goes_on = out && place.is_used && place.slice;
  const Total total = scan_slice(
      plan, place, goes_on ? Total(carries[place.group - plan.inner]) : nothing, nothing,
      [&](int64 at, int64) { return Total(read_element(plan, input, at)); },
      [&](Total a, Total b) { return combined(operation, a, b); },
      [&](int64 at, Total total) { if (out) store_as(plan.out_dtype, out, at, total); });
  if (!out && place.is_used && place.rank == 0) carries[place.group] = total;
}

// As `scan`, with indices beside `out` and `carries`. `origins`, if not null, has the input's.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 2)
scan_extremes(void* out, int64* indices, Element* carries, int64* carried_indices,
              const void* input, const int64* origins, const __grid_constant__ Scan plan,
              int64 flip) {
  const Place place(plan);
  const Candidate nothing = {0, -1};
  const int64 before = place.group - plan.inner;
  const bool goes_on = out && place.is_used && place.slice;
  const Candidate best = scan_slice(
      plan, place,
      goes_on ? Candidate{flipped(carries[before], flip), carried_indices[before]} : nothing,
      nothing,
      [&](int64 at, int64 term) {
        const Element value = flipped(read_element(plan, input, at), flip);
        return Candidate{value, origins ? origins[at] : term};
      },
      // NaN beats all else, and of equals the last wins.
      [](Candidate a, Candidate b) {
        const bool b_holds = b.value != b.value || b.value >= a.value;
        const bool b_wins = a.index < 0 || (b.index >= 0 && b_holds);
        return Candidate{b_wins ? b.value : a.value, b_wins ? b.index : a.index};
      },
      [&](int64 at, Candidate found) {
        if (!out) return;
        store_as(plan.out_dtype, out, at, flipped(found.value, flip));
        indices[at] = found.index;
      });
  if (out || !place.is_used || place.rank) return;
  carries[place.group] = flipped(best.value, flip);
  carried_indices[place.group] = best.index;
}
