// Tensor cores, in the same terms for each type of operand and each generation of GPU.
//
// The program defines Operand as float16, bfloat16 or tfloat32. A chunk is 16 bytes of them, which
// are neighbouring terms of one sum. One step of a product multiplies 16 rows by 8 columns over two
// chunks. Its left fragment is {rows 0-7, rows 8-15} of the first chunk and then of the second, and
// its right fragment is {first chunk, second chunk}. Lane 4 * g + t holds word t of row g in each,
// and the sums in columns 2t and 2t + 1, of row g and then of row g + 8.
//
// Tiles lie in shared memory as [chunk][row]. So the eight rows that ldmatrix reads at once are 128
// bytes in a row, which cover each bank once.
#pragma once
#include "types.cuh"

constexpr int WARP = 32;
constexpr bool IS_TURING = __CUDA_ARCH__ < 800;
constexpr bool IS_TF32 = SAME<Operand, tfloat32>;
constexpr int WORD_TERMS = IS_TF32 ? 1 : 2, CHUNK_TERMS = 4 * WORD_TERMS;

using Chunk = Pack<uint32, 4>;
using Fragment = uint32[4];

__device__ inline uint32 lane_number() { return threadIdx.x % WARP; }
// The broadcast tells the compiler that all lanes agree, so it can use uniform registers.
__device__ inline uint32 warp_number() { return __shfl_sync(~0u, threadIdx.x / WARP, 0); }

// One word of operands, rounded to the nearest. TF32 has room only for the first.
__device__ inline uint32 rounded_word(float first, float second) {
  if constexpr (IS_TF32) return tf32_from_float(first);
  else if constexpr (SAME<Operand, float16>) return half_pair(first, second);
  else return bfloat_pair(first, second);
}

// The word of the WORD_TERMS elements that `read(0)` and so on give.
template <class Read>
__device__ inline uint32 operand_word(Read read) {
  const auto first = read(0), second = IS_TF32 ? first : read(1);
  if constexpr (sizeof(first) == 2) return first.bits | uint32(second.bits) << 16;
  else return rounded_word(first, second);
}

// Adds the products of 16 rows with 16 columns. `right` holds two right fragments.
__device__ inline void multiply(float (&first)[4], float (&second)[4], const Fragment& left,
                                const Fragment& right) {
  const auto step = [&](float (&sums)[4], uint32 b0, uint32 b1) {
    if constexpr (IS_TF32) {
      mma_tf32(sums, left, b0, b1);
    } else if constexpr (SAME<Operand, bfloat16>) {
      mma_bfloat(sums, left, b0, b1);
    } else if constexpr (IS_TURING) {
      mma_half_k8(sums, left[0], left[1], b0);
      mma_half_k8(sums, left[2], left[3], b1);
    } else {
      mma_half(sums, left, b0, b1);
    }
  };
  step(first, right[0], right[1]);
  step(second, right[2], right[3]);
}

// What a lane names to ldmatrix, for a left fragment of a tile with ROWS rows.
template <int ROWS>
__device__ inline uint32 left_place() {
  return lane_number() / 16 * ROWS + lane_number() % 16;
}

// The same for two right fragments. `column` is the one of eight that this lane names.
template <int COLUMNS>
__device__ inline uint32 right_place(uint32 column = lane_number() % 8) {
  return lane_number() / 8 % 2 * COLUMNS + lane_number() / 16 * 8 + column;
}

// Starts to copy a chunk to shared memory, or zeros in its place. Turing finishes it at once.
template <bool THROUGH_L1>
__device__ inline void start_copy(Chunk* to, const Chunk* from, bool is_read = true) {
  if constexpr (!IS_TURING) {
    copy_async<THROUGH_L1>(to, from, is_read);
  } else {
    Chunk chunk = {};
    if (is_read) chunk = *from;
    *to = chunk;
  }
}

// The copies that this thread has started since the last call make one group.
__device__ inline void commit_copies() {
  if constexpr (!IS_TURING) commit_async_group();
}

// Waits for all of this thread's groups but the last PENDING. Others see them after a barrier.
template <int PENDING>
__device__ inline void wait_for_copies() {
  if constexpr (!IS_TURING) wait_async_groups<PENDING>();
}
