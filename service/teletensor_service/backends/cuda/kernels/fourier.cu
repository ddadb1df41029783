// One pass of Stockham's FFT, with a thread for each output. Element is float32 or float64.
#include "divide.cuh"

constexpr int THREADS = 256;

// This mirrors FftPass in backends/ops/fourier.py.
struct FftPass { uint64 rows, length, radix, done, outputs, is_real, bits; };
struct Divisors { Divisor outputs, done, radix; };

extern "C" __global__ void __launch_bounds__(THREADS)
fourier_pass(Element* target, const Element* source, const Element* roots, const FftPass pass,
             const Divisors by, const int64 apart, const int64 root_step) {
  const uint64 index = uint64(blockIdx.x) * THREADS + threadIdx.x;
  if (index >= pass.rows * pass.outputs) return;
  uint64 row = index;
  uint64 group = split_off(row, by.outputs);
  const uint64 place = split_off(group, by.done), part = split_off(group, by.radix);
  const uint64 turn = (part * pass.done + place) * root_step, fine = uint64(1) << pass.bits;
  uint64 at = row * pass.length + group * pass.done + place, root = 0;
  Element real = 0, imaginary = 0;
  for (uint64 term = 0; term < pass.radix; ++term, at += apart) {
    const Element* low = roots + 2 * (root & (fine - 1));
    const Element* high = roots + 2 * (fine + (root >> pass.bits));
    const Element cosine = low[0] * high[0] - low[1] * high[1];
    const Element sine = low[0] * high[1] + low[1] * high[0];
    const Element x = source[pass.is_real ? at : 2 * at], y = pass.is_real ? 0 : source[2 * at + 1];
    real += x * cosine - y * sine;
    imaginary += x * sine + y * cosine;
    root += turn;
    if (root >= pass.length) root -= pass.length;
  }
  target[2 * index] = real;
  target[2 * index + 1] = imaginary;
}
