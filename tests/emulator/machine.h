// What a compiled kernel and the machine that runs it know of each other.
#pragma once

struct Coordinates {
  unsigned x, y, z;
};

struct Kernel {
  void (*run)(void** arguments);
  // Of each parameter. The kinds are pointer, integer, float and struct, and end with a null.
  const char* const* kinds;
  const unsigned long* sizes;
  unsigned max_threads;
  // All of its module's shared memory.
  char *shared_start, *shared_end;
};

// The instructions that all 32 lanes of a warp run together.
enum WarpInstruction {
  SYNC_WARP, SHUFFLE, LOAD_MATRICES, MMA_HALF_K8, MMA_HALF, MMA_BFLOAT, MMA_TF32
};

// One lane's operands and results. ldmatrix loads into `a`, and a shuffle from `a[0]` to `b[0]`.
struct Registers {
  unsigned a[4], b[2];
  float c[4];
  const void* row;
  unsigned source_lane;
};

#pragma GCC visibility push(default)
extern "C" {
extern Coordinates threadIdx, blockIdx;
void __syncthreads();
void run_in_warp(WarpInstruction instruction, Registers* registers);
void queue_async_copy(void* to, const void* from, bool is_read);
void commit_async_group();
void finish_async_groups(unsigned pending);
}
#pragma GCC visibility pop
