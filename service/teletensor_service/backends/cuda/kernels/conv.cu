// conv1d. Element is a float type, or an unsigned integer.
#include "conv_dense.cuh"
#include "conv_depthwise.cuh"
#include "conv_filter.cuh"
#include "sum_partials.cuh"

// BLOCKS must fit a multiprocessor together, which bounds the registers of each thread.
#define CONV_KERNEL(NAME, THREADS, BLOCKS, ...)                                              \
  extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)                              \
  NAME(Element* out, Sum* partials, const Element* input, const Element* kernel,             \
       const Element* bias, const __grid_constant__ Conv conv,                               \
       const __grid_constant__ Grid grid, uint64 launch_term) {                              \
    __VA_ARGS__(Task{out, partials, input, kernel, bias, conv, grid, launch_term});          \
  }

#if HAS_FAST_VARIANTS
CONV_KERNEL(dense_128x128, 256, 2, dense<uint32, 128, 128, 8, 8>)
CONV_KERNEL(dense_64x128, 128, 3, dense<uint32, 64, 128, 8, 8>)
CONV_KERNEL(dense_64x64, 128, 4, dense<uint32, 64, 64, 8, 4>)
CONV_KERNEL(dense_16x128, 128, 4, dense<uint32, 16, 128, 4, 4>)
CONV_KERNEL(depthwise_32bit, DEPTHWISE_THREADS, 4, depthwise<uint32>)
CONV_KERNEL(depthwise_window, FILTER_THREADS, 8, sliding_window<uint32, 32, 32, 8>)
#endif
CONV_KERNEL(dense_general, 128, 2, dense<uint64, 32, 64, 4, 4>)
CONV_KERNEL(depthwise_general, DEPTHWISE_THREADS, 2, depthwise<uint64>)
CONV_KERNEL(filter, FILTER_THREADS, 2, sliding_window<uint64, FILTER_THREADS, 256, 16>)
