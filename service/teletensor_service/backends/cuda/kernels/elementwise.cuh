// The kernel of a set of elementwise formulas. All threads take the same branch for the formula,
// and for each dtype.
#pragma once
#include "formulas.cuh"
#include "runtime_dtype.cuh"
#include "walk.cuh"

// Up to three of a formula's operands are tensors.
constexpr int OPERANDS = 3;
constexpr int PACKED_LANES = SAME<Element, float64> ? 2 : 4;

// The number of the formula, and those of the tensors' dtypes.
struct ElementwiseParams {
  int64 formula, out_dtype, dtypes[OPERANDS];
};

// Where an operand is null, its number stands in. The fourth operand is always a number.
struct Numbers {
  Element at[OPERANDS + 1];
};

template <int LANES>
__device__ void elementwise(void* out, const void* a, const void* b, const void* c,
                            const Walk<4>& walk, const ElementwiseParams& params,
                            const Numbers& numbers) {
  constexpr int ITEMS = UNITS_PER_THREAD<LANES>;
  Place<4> places[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) places[item] = own_place<LANES>(walk, item);

  Element values[OPERANDS][ITEMS * LANES];
#pragma unroll
  for (int n = 0; n < OPERANDS; ++n) {
#pragma unroll
    for (int i = 0; i < ITEMS * LANES; ++i) values[n][i] = numbers.at[n];
    const void* operand = n == 0 ? a : n == 1 ? b : c;
    if (!operand) continue;
    read_as(params.dtypes[n], operand, [&](auto* from) {
#pragma unroll
      for (int item = 0; item < ITEMS; ++item) {
        const Place<4>& at = places[item];
        const int64 step = walk.dims[0].step[n + 1];
        const auto pack = load_unit<LANES>(from + at.offset[n + 1], step, at.lanes);
#pragma unroll
        for (int i = 0; i < LANES; ++i) values[n][item * LANES + i] = widened(pack.at[i]);
      }
    });
  }
  with_formula(int(params.formula), numbers.at[2], numbers.at[3], [&](auto formula) {
#pragma unroll
    for (int i = 0; i < ITEMS * LANES; ++i) {
      values[0][i] = Element(formula(values[0][i], values[1][i], values[2][i]));
    }
  });
  write_as(params.out_dtype, out, [&](auto* to, auto narrowed) {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      Pack<decltype(narrowed(0)), LANES> pack;
#pragma unroll
      for (int i = 0; i < LANES; ++i) pack.at[i] = narrowed(values[0][item * LANES + i]);
      store_unit(to + places[item].offset[0], pack, places[item].lanes);
    }
  });
}

WALK_KERNELS(elementwise, PACKED_LANES,
             (void* out, const void* a, const void* b, const void* c,
              const __grid_constant__ Walk<4> walk, const ElementwiseParams params,
              const Numbers numbers),
             out, a, b, c, walk, params, numbers)
