// Max pooling of row-major images, with a thread for each window. Element is int64, uint64, float32
// or float64.
#include "divide.cuh"

// As `Axis` in spec/windows.py.
struct Axis {
  Divisor out_length;
  int64 length, taps, stride, dilation, left;
};

struct Span {
  int64 first, end;
};

// The range of the input in which a window's taps lie. The first of them is at its start.
__device__ inline Span read_by(uint64 window, const Axis& axis, bool is_adaptive) {
  if (is_adaptive) {
    const uint64 end = (window + 1) * axis.length + axis.out_length.value - 1;
    return {int64(quotient(window * axis.length, axis.out_length)),
            int64(quotient(end, axis.out_length))};
  }
  const int64 start = int64(window) * axis.stride - axis.left;
  const int64 skipped = start < 0 ? (axis.dilation - 1 - start) / axis.dilation : 0;
  return {start + skipped * axis.dilation,
          min(start + (axis.taps - 1) * axis.dilation + 1, axis.length)};
}

constexpr int THREADS = 256;

// `indices` may be null.
extern "C" __global__ void __launch_bounds__(THREADS)
max_pool(Element* out, int64* indices, const Element* input, const __grid_constant__ Axis height,
         const __grid_constant__ Axis width, uint64 outputs, uint64 is_adaptive) {
  const uint64 number = uint64(blockIdx.x) * THREADS + threadIdx.x;
  if (number >= outputs) return;
  uint64 plane = number;
  const Span across = read_by(split_off(plane, width.out_length), width, is_adaptive);
  const Span down = read_by(split_off(plane, height.out_length), height, is_adaptive);
  const Element* image = input + plane * height.length * width.length;
  int64 winner = down.first * width.length + across.first;
  Element best = image[winner];
  for (int64 y = down.first; y < down.end; y += height.dilation) {
    for (int64 x = across.first; x < across.end; x += width.dilation) {
      const Element value = image[y * width.length + x];
      if (value > best || value != value) best = value, winner = y * width.length + x;
    }
  }
  out[number] = best;
  if (indices) indices[number] = winner;
}
