// The formulas that most programs use, which are compiled when the server starts.
#define SHORT_FORMULAS COMMON_SHORT_FORMULAS
#define LONG_FORMULAS COMMON_LONG_FORMULAS
#include "elementwise.cuh"
