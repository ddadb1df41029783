// What a tensor-core kernel's epilogue uses. ops/tensor_cores/epilogue.py defines three macros:
//
//   EPILOGUE_POINTERS  The kernel's parameters for the epilogue's tensors, each after a comma.
//   EPILOGUE_VALUES    The same for its numbers, and for the tensors' EpilogueSteps.
//   EPILOGUE           A lambda that takes a result and its Output, and gives what to store.
#pragma once
#include "types.cuh"

// Where an element lies in a row-major result of three dimensions.
struct Output {
  uint32 sample, row, column;
};

// The strides of an epilogue's tensors along those dimensions. All their offsets fit 31 bits.
template <int TENSORS>
struct EpilogueSteps {
  int64 of[TENSORS][3];

  __device__ int32 offset(int tensor, const Output& at) const {
    const int64* steps = of[tensor];
    return int32(at.sample * uint32(steps[0]) + at.row * uint32(steps[1]) +
                 at.column * uint32(steps[2]));
  }
};
