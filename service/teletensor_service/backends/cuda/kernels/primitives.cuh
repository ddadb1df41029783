// The primitives of spec/expr.py, from which codegen.py composes the elementwise formulas.
// T is int64, uint64, float32 or float64. Narrow integers wrap only as they are stored.
#pragma once
#include "types.cuh"

#define PRIMITIVE template <class T> __device__ inline

__device__ inline float not_a_number() { return __uint_as_float(0x7FC00000); }

PRIMITIVE T scalar_add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
PRIMITIVE T scalar_sub(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
PRIMITIVE T scalar_mul(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
PRIMITIVE T scalar_div(T a, T b) { return a / b; }
PRIMITIVE T scalar_neg(T a) { return T(-Wrapping<T>(a)); }

PRIMITIVE bool scalar_eq(T a, T b) { return a == b; }
PRIMITIVE bool scalar_ne(T a, T b) { return a != b; }
PRIMITIVE bool scalar_lt(T a, T b) { return a < b; }
PRIMITIVE bool scalar_le(T a, T b) { return a <= b; }
// For these three, T may also be bool.
PRIMITIVE T scalar_and(T a, T b) { return a & b; }
PRIMITIVE T scalar_or(T a, T b) { return a | b; }
PRIMITIVE T scalar_xor(T a, T b) { return a ^ b; }
PRIMITIVE T scalar_select(bool condition, T a, T b) { return condition ? a : b; }

PRIMITIVE T scalar_shift_left(T a, T b) { return uint64(b) < 64 ? T(uint64(a) << b) : 0; }
PRIMITIVE T scalar_shift_right(T a, T b) { return uint64(b) < 64 ? a >> b : a >> 63 >> 1; }

// CUDA's math library has these under the same names.
#define OF_ONE(NAME) PRIMITIVE T scalar_##NAME(T a) { return NAME(a); }
#define OF_TWO(NAME) PRIMITIVE T scalar_##NAME(T a, T b) { return NAME(a, b); }
OF_ONE(floor) OF_ONE(trunc) OF_ONE(sqrt) OF_ONE(erf) OF_ONE(erfc) OF_ONE(erfinv)
OF_ONE(exp) OF_ONE(exp2) OF_ONE(expm1) OF_ONE(log) OF_ONE(log2) OF_ONE(log10) OF_ONE(log1p)
OF_ONE(sin) OF_ONE(cos) OF_ONE(tan) OF_ONE(asin) OF_ONE(acos) OF_ONE(atan)
OF_ONE(sinh) OF_ONE(cosh) OF_ONE(tanh) OF_ONE(asinh) OF_ONE(acosh) OF_ONE(atanh)
OF_TWO(copysign) OF_TWO(atan2) OF_TWO(hypot)
#undef OF_ONE
#undef OF_TWO

PRIMITIVE T scalar_round(T a) { return rint(a); }
// The usual form, with 1 + erf, would cancel far below zero.
PRIMITIVE T scalar_normal_cdf(T a) { return T(0.5) * erfc(a * T(-0.7071067811865476)); }

PRIMITIVE T scalar_abs(T a) {
  if constexpr (IS_FLOAT<T>) return fabs(a);
  else return scalar_lt(a, T(0)) ? scalar_neg(a) : a;
}

PRIMITIVE T scalar_quotient(T a, T b) {
  if constexpr (IS_FLOAT<T>) {
    return trunc(a / b);
  } else {
    // Dividing the least integer by -1 would overflow.
    const bool is_special = b == 0 || (SAME<T, int64> && b == T(-1));
    return is_special ? scalar_mul(a, b) : a / b;
  }
}

PRIMITIVE T scalar_fmod(T a, T b) {
  if constexpr (IS_FLOAT<T>) return fmod(a, b);
  else return b == 0 ? 0 : scalar_sub(a, scalar_mul(scalar_quotient(a, b), b));
}

PRIMITIVE T scalar_pow(T base, T exponent) {
  if constexpr (IS_FLOAT<T>) {
    return pow(base, exponent);
  } else {
    if (scalar_lt(exponent, T(0))) return scalar_abs(base) != 1 ? 0 : exponent & 1 ? base : 1;
    uint64 power = 1, factor = base;
    for (; exponent; exponent >>= 1, factor *= factor) {
      if (exponent & 1) power *= factor;
    }
    return T(power);
  }
}

#undef PRIMITIVE
