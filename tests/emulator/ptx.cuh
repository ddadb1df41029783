// Stands in for the backend's file of this name.
#pragma once

#define __CUDA_ARCH__ 800

inline float float_from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned short half_from_float(float value) {
  return __builtin_bit_cast(unsigned short, _Float16(value));
}

inline unsigned half_pair(float low, float high) {
  return half_from_float(low) | unsigned(half_from_float(high)) << 16;
}

inline float fast_exp2(float power) { return power < -126 ? 0 : exp2(power); }

inline void load_matrices(unsigned (&to)[4], const void* row) {
  Registers own = {{}, {}, {}, row};
  run_in_warp(LOAD_MATRICES, &own);
  for (int i = 0; i < 4; ++i) to[i] = own.a[i];
}

// Only registers are touched here, so checking each access would only cost time.
template <WarpInstruction INSTRUCTION>
__attribute__((no_sanitize_address, no_sanitize_undefined)) void mma(
    float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  Registers own = {{a[0], a[1], a[2], a[3]}, {b0, b1}, {c[0], c[1], c[2], c[3]}};
  run_in_warp(INSTRUCTION, &own);
  for (int i = 0; i < 4; ++i) c[i] = own.c[i];
}

inline void mma_half_k8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
  mma<MMA_HALF_K8>(c, {a0, a1}, b0, 0);
}
constexpr auto mma_half = mma<MMA_HALF>, mma_bfloat = mma<MMA_BFLOAT>, mma_tf32 = mma<MMA_TF32>;

// Ties go to the even neighbour.
inline unsigned bfloat_pair(float low, float high) {
  const auto rounded = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
}

// Ties go away from zero.
inline unsigned tf32_from_float(float value) {
  return value != value ? 0x7FFFE000 : (__float_as_uint(value) + 0x1000) & ~0x1FFFu;
}

template <bool THROUGH_L1>
inline void copy_async(void* to, const void* from, bool is_read) {
  queue_async_copy(to, from, is_read);
}

template <int PENDING> inline void wait_async_groups() { finish_async_groups(PENDING); }
