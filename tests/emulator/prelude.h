// As much of CUDA C++ as the kernels use.
#pragma once
#include "machine.h"

#define __device__
#define __global__
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
// With nothing else static, a module's zero-filled data is its shared memory.
#define __shared__ static
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

// CUDA's takes mixed types too, and converts them in ways that would be easy to misread.
template <class T> inline T min(T a, T b) { return b < a ? b : a; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

// Every lane of the warp must take part in these, whatever the mask says.
inline void __syncwarp() { run_in_warp(SYNC_WARP, nullptr); }
template <class T> inline T __shfl_sync(unsigned, T value, unsigned lane) {
  Registers own = {{__builtin_bit_cast(unsigned, value)}, {}, {}, nullptr, lane};
  run_in_warp(SHUFFLE, &own);
  return __builtin_bit_cast(T, own.b[0]);
}
template <class T> inline T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flipped);
}

template <class T> inline void atomicAdd(T* to, T value) { *to += value; }
// As PTX's atom.add.f32 does on global memory, this flushes subnormal operands and results.
inline void atomicAdd(float* to, float value) {
  auto flushed = [](float a) { return __builtin_fabsf(a) < __FLT_MIN__ ? a * 0 : a; };
  *to = flushed(flushed(*to) + flushed(value));
}
template <class T> inline T atomicCAS(T* to, T expected, T value) {
  const T old = *to;
  if (old == expected) *to = value;
  return old;
}
inline void atomicMin(unsigned long long* to, unsigned long long value) { *to = min(*to, value); }

// The host's, whose last bits may differ from CUDA's.
#define OF_ONE(NAME)                                             \
  inline float NAME(float a) { return __builtin_##NAME##f(a); }  \
  inline double NAME(double a) { return __builtin_##NAME(a); }
#define OF_TWO(NAME)                                                         \
  inline float NAME(float a, float b) { return __builtin_##NAME##f(a, b); }  \
  inline double NAME(double a, double b) { return __builtin_##NAME(a, b); }
inline namespace math {
OF_ONE(cos) OF_ONE(erfc) OF_ONE(exp) OF_ONE(fabs) OF_ONE(floor) OF_ONE(log) OF_ONE(sin)
OF_ONE(log1p) OF_ONE(rint) OF_ONE(sqrt) OF_ONE(tanh) OF_ONE(trunc)
OF_TWO(copysign) OF_TWO(fmax) OF_TWO(fmod) OF_TWO(pow)
OF_ONE(acos) OF_ONE(acosh) OF_ONE(asin) OF_ONE(asinh) OF_ONE(atan) OF_ONE(atanh) OF_ONE(cosh)
OF_ONE(erf) OF_ONE(exp2) OF_ONE(expm1) OF_ONE(log10) OF_ONE(log2) OF_ONE(sinh) OF_ONE(tan)
OF_TWO(atan2) OF_TWO(hypot)

// The host has none, so this is Newton's method. It starts below the root, and rises to it.
inline double erfinv(double a) {
  const double size = fabs(a);
  if (!(size < 1)) return size == 1 ? a / 0.0 : __builtin_nan("");
  double x = 0;
  for (int step = 0; step < 50; ++step) {
    x += (size < 0.5 ? size - erf(x) : erfc(x) - (1 - size)) * exp(x * x) * 0.886226925452758;
  }
  return copysign(x, a);
}
inline float erfinv(float a) { return erfinv(double(a)); }
}  // namespace math
#undef OF_ONE
#undef OF_TWO

namespace emulator {

template <class T> constexpr const char* kind() {
  if constexpr (__is_class(T)) return "struct";
  else return T(0.5) ? "float" : "integer";
}
template <class T> struct Parameter { static constexpr const char* name = kind<T>(); };
template <class T> struct Parameter<T*> { static constexpr const char* name = "pointer"; };

template <auto KERNEL> struct Entry;
template <class... Types, void (*KERNEL)(Types...)>
struct Entry<KERNEL> {
  template <unsigned long... I>
  static void call(void** arguments) { KERNEL(*static_cast<Types*>(arguments[I])...); }
  static void run(void** arguments) { call<__integer_pack(sizeof...(Types))...>(arguments); }
  static constexpr const char* kinds[] = {Parameter<Types>::name..., nullptr};
  static constexpr unsigned long sizes[] = {sizeof(Types)...};
};

}  // namespace emulator
