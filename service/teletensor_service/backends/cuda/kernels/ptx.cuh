// The instructions that C++ cannot spell. With these, the kernels need no header of CUDA's.
#pragma once

__device__ inline float float_from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short half_from_float(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// The two values as 16-bit floats, with `low` in the low half.
__device__ inline unsigned half_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
#else
  return half_from_float(low) | unsigned(half_from_float(high)) << 16;
#endif
}

// 2 to the power, good to two units in the last place. A subnormal result is flushed to zero.
__device__ inline float fast_exp2(float power) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(power));
  return value;
}

// ldmatrix. Each lane names a row of 16 bytes in shared memory, and eight rows make a matrix.
__device__ inline void load_matrices(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
}

// Each mma adds a product to 16 x 8 sums, which a warp holds.
__device__ inline void mma_half_k8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b0));
}

// All the instructions below need sm_80.

#define MMA(NAME, INSTRUCTION)                                                                   \
  __device__ inline void NAME(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
    asm volatile(INSTRUCTION " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"  \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                \
  }
MMA(mma_half, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
MMA(mma_bfloat, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
MMA(mma_tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
#undef MMA

__device__ inline unsigned bfloat_pair(float low, float high) {
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

__device__ inline unsigned tf32_from_float(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// cp.async. It starts to copy 16 bytes to shared memory, or to fill them with zeros.
template <bool THROUGH_L1>
__device__ inline void copy_async(void* to, const void* from, bool is_read) {
  const unsigned address = __cvta_generic_to_shared(to), bytes = is_read ? 16 : 0;
  if constexpr (THROUGH_L1) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                 :: "r"(address), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(address), "l"(from), "r"(bytes) : "memory");
  }
}

__device__ inline void commit_async_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups of copies but the last PENDING.
template <int PENDING>
__device__ inline void wait_async_groups() {
  asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}
