// From any dtype to any other. Element holds the source's values exactly: it is int64, uint64,
// float32 or float64.
#include "runtime_dtype.cuh"
#include "walk.cuh"

template <int LANES>
__device__ void cast(void* target, const void* source, const Walk<2>& walk, int64 target_dtype,
                     int64 source_dtype) {
  constexpr int ITEMS = UNITS_PER_THREAD<LANES>;
  Place<2> places[ITEMS];
  Element values[ITEMS][LANES] = {};
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) places[item] = own_place<LANES>(walk, item);

  read_as(source_dtype, source, [&](auto* from) {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      const Place<2>& at = places[item];
      const auto pack = load_unit<LANES>(from + at.offset[1], walk.dims[0].step[1], at.lanes);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) values[item][lane] = widened(pack.at[lane]);
    }
  });
  with_type(target_dtype, [&](auto tag) {
    using To = typename decltype(tag)::Type;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      Pack<To, LANES> pack;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) pack.at[lane] = converted<To>(values[item][lane]);
      store_unit(static_cast<To*>(target) + places[item].offset[0], pack, places[item].lanes);
    }
  });
}

WALK_KERNELS(cast, 4,
             (void* target, const void* source, const __grid_constant__ Walk<2> walk,
              int64 target_dtype, int64 source_dtype),
             target, source, walk, target_dtype, source_dtype)
