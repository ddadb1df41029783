// The element types, under the names of their dtypes, and the conversions between them.
#pragma once
#include "ptx.cuh"

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };
// Tensor cores multiply float32 numbers in this type, which has 10 bits of fraction.
struct tfloat32;

// A dtype's number, for kernels that learn it at run time.
enum DType {
  BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64,
  FLOAT16, BFLOAT16, FLOAT32, FLOAT64
};

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;
template <class T>
constexpr bool IS_FLOAT =
    SAME<T, float16> || SAME<T, bfloat16> || SAME<T, float32> || SAME<T, float64>;

// This is std::conditional_t. NVRTC has no standard library.
template <bool FIRST, class A, class B> struct ConditionalType { using Type = A; };
template <class A, class B> struct ConditionalType<false, A, B> { using Type = B; };
template <bool FIRST, class A, class B>
using Conditional = typename ConditionalType<FIRST, A, B>::Type;

// Signed overflow is undefined, and unsigned arithmetic gives the same bits.
template <class T> using Wrapping = Conditional<IS_FLOAT<T>, T, uint64>;

// The accumulator type for sums of products. Integers wrap, so their sign does not matter.
template <class T> struct SumOf { using Type = Conditional<IS_FLOAT<T>, float32, uint32>; };
template <> struct SumOf<uint64> { using Type = uint64; };
template <> struct SumOf<float64> { using Type = float64; };

__device__ inline float infinity() { return __uint_as_float(0x7F800000); }

// Elements that one vectorised load or store moves, which is at most 128 bits.
template <class T, int LANES>
struct alignas(sizeof(T) * LANES < 16 ? sizeof(T) * LANES : 16) Pack {
  T at[LANES];
};

// The same value, in a type that has arithmetic.
template <class T> __device__ inline T widened(T value) { return value; }
__device__ inline float widened(float16 value) { return float_from_half(value.bits); }
__device__ inline float widened(bfloat16 value) {
  return __uint_as_float(uint32(value.bits) << 16);
}

// As in PyTorch: floats round to even or truncate to integers, and integers wrap.
template <class To, class From>
__device__ inline To converted(From value) {
  if constexpr (SAME<To, float16>) {
    return {half_from_float(float(value))};
  } else if constexpr (SAME<To, bfloat16>) {
    const uint32 bits = __float_as_uint(float(value));
    const uint32 rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return {uint16(value != value ? 0x7FC0 : rounded)};
  } else if constexpr (IS_FLOAT<From> && !IS_FLOAT<To> && !SAME<To, bool>) {
    return SAME<To, uint64> && value > 0 ? To(uint64(value)) : To(int64(value));
  } else {
    return To(value);
  }
}
