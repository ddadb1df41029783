// Choosing an elementwise formula by its number. codegen.py writes expressions.cuh, and the program
// defines SHORT_FORMULAS and LONG_FORMULAS as two of the lists there.
#pragma once
#include "expressions.cuh"

// One copy of the long formulas serves all of a thread's elements.
__device__ __noinline__ Element long_formula(int formula, Element a, Element b, Element c,
                                             Element d) {
#define CASE(number, function) case number: return function(a, b, c, d);
  switch (formula) { LONG_FORMULAS(CASE) }
#undef CASE
  return 0;
}

// Calls `apply` with the formula, as a function of three Elements. A long formula's third operand
// is always the number `third`, so that no thread holds its values in registers across the calls.
template <class Apply>
__device__ inline void with_formula(int formula, Element third, Element fourth, Apply apply) {
#define CASE(number, function) \
  case number:                 \
    return apply([=](Element a, Element b, Element c) { return function(a, b, c, fourth); });
  switch (formula) { SHORT_FORMULAS(CASE) }
#undef CASE
  apply([=](Element a, Element b, Element) { return long_formula(formula, a, b, third, fourth); });
}
