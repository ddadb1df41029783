// The second launch of a split-K sum: it adds up each output's partial sums, in a fixed order.
#pragma once
#include "types.cuh"

constexpr int SUM_PARTIALS_THREADS = 256;

extern "C" __global__ void __launch_bounds__(SUM_PARTIALS_THREADS)
sum_partials(Element* out, const SumOf<Element>::Type* partials, uint64 outputs, uint64 slices) {
  const uint64 index = uint64(blockIdx.x) * SUM_PARTIALS_THREADS + threadIdx.x;
  if (index >= outputs) return;
  auto sum = partials[index];
  for (uint64 slice = 1; slice < slices; ++slice) sum += partials[slice * outputs + index];
  out[index] = converted<Element>(sum);
}
