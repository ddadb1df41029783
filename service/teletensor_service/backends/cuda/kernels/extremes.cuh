// What the kernels that look for the greatest or the least element share.
#pragma once
#include "types.cuh"

// The wanted extreme is the greatest once `flip` has been applied, and a second time undoes it.
template <class T>
__device__ inline T flipped(T value, int64 flip) {
  if constexpr (IS_FLOAT<T>) return flip ? -value : value;
  else return value ^ flip;
}

struct Candidate {
  Element value;
  int64 index;
};
