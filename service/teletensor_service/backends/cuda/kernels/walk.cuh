// Visiting the elements of N strided views of one shape, as PyTorch's OffsetCalculator does.
//
// A unit is LANES neighbours along the first dimension, or fewer at its end. With more than one
// lane, the host has checked that each view either repeats one element along that dimension, or
// holds every unit in one aligned piece.
#pragma once
#include "divide.cuh"

constexpr int MAX_RANK = 32;
constexpr int WALK_THREADS = 256;
// Each thread starts the loads of this many units before it waits for one.
template <int LANES> constexpr int UNITS_PER_THREAD = LANES > 1 ? 2 : 4;

template <int N>
struct Walk {
  uint64 units;
  int64 rank, row_length;
  // The innermost dimension is first, and its size counts units. Every step counts elements.
  struct { Divisor size; int64 step[N]; } dims[MAX_RANK];
};

// Where one unit lies in each view.
template <int N>
struct Place {
  int64 offset[N];
  // How many lanes hold an element; none past the end of the walk.
  int lanes;
};

template <int LANES, int N>
__device__ inline Place<N> locate(const Walk<N>& walk, uint64 unit) {
  Place<N> place = {};
  if (unit >= walk.units) return place;
  const int rank = int(walk.rank);
  const int64 first = LANES * (rank == 1 ? unit : split_off(unit, walk.dims[0].size));
  place.lanes = LANES == 1 ? 1 : int(min(walk.row_length - first, int64(LANES)));
#pragma unroll
  for (int n = 0; n < N; ++n) place.offset[n] = first * walk.dims[0].step[n];
#pragma unroll 1
  for (int d = 1; d < rank; ++d) {
    const int64 at = d == rank - 1 ? unit : split_off(unit, walk.dims[d].size);
#pragma unroll
    for (int n = 0; n < N; ++n) place.offset[n] += at * walk.dims[d].step[n];
  }
  return place;
}

// Where this thread's unit number `item` lies. Neighbouring threads get neighbouring units.
template <int LANES, int N>
__device__ inline Place<N> own_place(const Walk<N>& walk, int item) {
  const uint64 row = uint64(blockIdx.x) * UNITS_PER_THREAD<LANES> + item;
  return locate<LANES>(walk, row * WALK_THREADS + threadIdx.x);
}

template <int LANES, class T>
__device__ inline Pack<T, LANES> repeated(T value) {
  Pack<T, LANES> pack;
#pragma unroll
  for (int lane = 0; lane < LANES; ++lane) pack.at[lane] = value;
  return pack;
}

template <int LANES, class T>
__device__ inline Pack<T, LANES> load_unit(const T* from, int64 step, int lanes) {
  if (lanes == LANES && (LANES == 1 || step)) return *reinterpret_cast<const Pack<T, LANES>*>(from);
  Pack<T, LANES> pack = repeated<LANES>(lanes ? *from : T{});
#pragma unroll
  for (int lane = 1; lane < LANES; ++lane) {
    if (step && lane < lanes) pack.at[lane] = from[lane];
  }
  return pack;
}

template <int LANES, class T>
__device__ inline void store_unit(T* to, const Pack<T, LANES>& pack, int lanes) {
  if (lanes == LANES) {
    *reinterpret_cast<Pack<T, LANES>*>(to) = pack;
    return;
  }
#pragma unroll
  for (int lane = 0; lane < LANES - 1; ++lane) {
    if (lane < lanes) to[lane] = pack.at[lane];
  }
}

// Fills view 0, which may also be read: `compute(load(place))` gives each of its units.
template <int LANES, class T, int N, class Load, class Compute>
__device__ inline void fill(T* out, const Walk<N>& walk, Load load, Compute compute) {
  constexpr int ITEMS = UNITS_PER_THREAD<LANES>;
  Place<N> places[ITEMS];
  decltype(load(places[0])) loaded[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    places[item] = own_place<LANES>(walk, item);
    loaded[item] = load(places[item]);
  }
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    store_unit(out + places[item].offset[0], compute(loaded[item]), places[item].lanes);
  }
}

// Defines NAME_packed, whose units have LANES elements, and NAME_single. Each has the parameters in
// the parenthesised list PARAMETERS, and calls NAME with the remaining arguments.
#define WALK_KERNELS(NAME, LANES, PARAMETERS, ...)                                       \
  extern "C" __global__ void __launch_bounds__(WALK_THREADS) NAME##_packed PARAMETERS {  \
    NAME<LANES>(__VA_ARGS__);                                                            \
  }                                                                                      \
  extern "C" __global__ void __launch_bounds__(WALK_THREADS) NAME##_single PARAMETERS {  \
    NAME<1>(__VA_ARGS__);                                                                \
  }
