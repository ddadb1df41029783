// Choosing an elementwise formula by its number. codegen.py writes expressions.cuh.
#pragma once
#include "expressions.cuh"

// One copy of the long formulas serves all of a thread's elements.
__device__ __noinline__ Element long_formula(int formula, Element a, Element b, Element c) {
#define CASE(number, function) case number: return function(a, b, c);
  switch (formula) { LONG_FORMULAS(CASE) }
#undef CASE
  return 0;
}

// Calls `apply` with the formula, as a function of three Elements. A long formula's third operand
// is always the number `third`, so that no thread holds its values in registers across the calls.
template <class Apply>
__device__ inline void with_formula(int formula, Element third, Apply apply) {
#define CASE(number, function) \
  case number: return apply([](Element a, Element b, Element c) { return function(a, b, c); });
  switch (formula) { SHORT_FORMULAS(CASE) }
#undef CASE
  apply([=](Element a, Element b, Element) { return long_formula(formula, a, b, third); });
}
