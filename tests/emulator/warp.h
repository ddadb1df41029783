// The instructions that a warp runs together. Which lane holds which element comes from layouts.h.
#pragma once
#include <cstdint>
#include <cstring>

#include "layouts.h"
#include "machine.h"

constexpr unsigned WARP = 32;
using Lanes = Registers* [WARP];

inline float half_at(const unsigned* words, int n) {
  return __builtin_bit_cast(_Float16, uint16_t(words[n / 2] >> n % 2 * 16));
}
inline float bfloat_at(const unsigned* words, int n) {
  return __builtin_bit_cast(float, words[n / 2] >> n % 2 * 16 << 16);
}
// A tensor core ignores the low bits.
inline float tf32_at(const unsigned* words, int n) {
  return __builtin_bit_cast(float, words[n] & ~0x1FFFu);
}

template <auto VALUE_AT, int A_VALUES, int B_VALUES>
void multiply(const Lanes& lanes, const unsigned char (&a_layout)[WARP][A_VALUES],
              const unsigned char (&b_layout)[WARP][B_VALUES],
              const unsigned char (&c_layout)[WARP][4]) {
  constexpr int TERMS = WARP * A_VALUES / 16;
  float a[16 * TERMS], b[8 * TERMS], products[16 * 8] = {};
  for (unsigned lane = 0; lane < WARP; ++lane) {
    for (int n = 0; n < A_VALUES; ++n) a[a_layout[lane][n]] = VALUE_AT(lanes[lane]->a, n);
    for (int n = 0; n < B_VALUES; ++n) b[b_layout[lane][n]] = VALUE_AT(lanes[lane]->b, n);
  }
  for (int column = 0; column < 8; ++column) {
    for (int term = 0; term < TERMS; ++term) {
      for (int row = 0; row < 16; ++row) {
        products[16 * column + row] += a[16 * term + row] * b[8 * term + column];
      }
    }
  }
  for (unsigned lane = 0; lane < WARP; ++lane) {
    for (int n = 0; n < 4; ++n) lanes[lane]->c[n] += products[c_layout[lane][n]];
  }
}

inline void load_matrices(const Lanes& lanes) {
  unsigned words[4 * WARP];
  for (unsigned lane = 0; lane < WARP; ++lane) {
    const auto* row = static_cast<const unsigned*>(lanes[lane]->row);
    for (int n = 0; n < 4; ++n) words[LDMATRIX_SOURCE[lane][n]] = row[n];
  }
  for (unsigned lane = 0; lane < WARP; ++lane) {
    for (int n = 0; n < 4; ++n) lanes[lane]->a[n] = words[LDMATRIX_TARGET[lane][n]];
  }
}

// ldmatrix reads eight rows at once, unless two of them lie in the same four of the 32 banks.
inline bool has_bank_conflict(const Lanes& lanes) {
  unsigned used = 0;
  for (unsigned lane = 0; lane < WARP; ++lane) {
    used |= 1u << (lane / 8 * 8 + uintptr_t(lanes[lane]->row) / 16 % 8);
  }
  return used != ~0u;
}

inline void execute(WarpInstruction instruction, const Lanes& lanes) {
  switch (instruction) {
    case SYNC_WARP: return;
    case SHUFFLE:
      for (Registers* lane : lanes) lane->b[0] = lanes[lane->source_lane % WARP]->a[0];
      return;
    case LOAD_MATRICES: return load_matrices(lanes);
    case MMA_HALF_K8: return multiply<half_at>(lanes, HALF_K8_A, HALF_K8_B, HALF_K8_C);
    case MMA_HALF: return multiply<half_at>(lanes, HALF_A, HALF_B, HALF_C);
    case MMA_BFLOAT: return multiply<bfloat_at>(lanes, BFLOAT_A, BFLOAT_B, BFLOAT_C);
    case MMA_TF32: return multiply<tf32_at>(lanes, TF32_A, TF32_B, TF32_C);
  }
}
