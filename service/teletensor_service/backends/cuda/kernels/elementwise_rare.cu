// The formulas that elementwise.cu lacks, which are compiled when one of them is first used.
#define SHORT_FORMULAS RARE_SHORT_FORMULAS
#define LONG_FORMULAS RARE_LONG_FORMULAS
#include "elementwise.cuh"
