// Reading an index of any integer dtype, and reporting one that is out of range.
#pragma once
#include "types.cuh"

struct Lookup {
  int64 index_dtype;
  uint64 rows;
  int64 row_step;
  // With no element to move, the walk is over the indices alone, so that they are still checked.
  int64 has_result;
};

// A negative index becomes a huge unsigned one, so one comparison checks both bounds.
__device__ inline uint64 index_at(const void* indices, int64 offset, int64 dtype) {
  switch (int(dtype)) {
    case INT8: return static_cast<const int8*>(indices)[offset];
    case INT16: return static_cast<const int16*>(indices)[offset];
    case INT32: return static_cast<const int32*>(indices)[offset];
    case UINT8: return static_cast<const uint8*>(indices)[offset];
    case UINT16: return static_cast<const uint16*>(indices)[offset];
    case UINT32: return static_cast<const uint32*>(indices)[offset];
    default: return static_cast<const uint64*>(indices)[offset];
  }
}

// Each of an error slot's four words gets the position, followed by 16 bits of the index. The least
// position wins in them all, so together they spell the first bad index. See ErrorSlot in
// launches.py. There is no slot if an earlier launch has reported the bad indices.
__device__ inline void report_bad_index(uint64* words, uint64 position, uint64 index) {
  if (!words) return;
#pragma unroll 1
  for (int part = 0; part < 4; ++part) {
    atomicMin(words + part, position << 16 | (index >> 16 * part & 0xFFFF));
  }
}
