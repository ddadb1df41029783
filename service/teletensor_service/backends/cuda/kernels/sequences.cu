// arange and linspace. One program serves every dtype.
#include "types.cuh"

constexpr int THREADS = 256;

// `numbers` are the start, the step and the end. Elements from `rising` on count back from the end.
template <class Out, class Wide>
__device__ inline void fill_ramp(Out* out, const Wide* numbers, int64 count, int64 rising) {
  const int64 i = int64(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= count) return;
  const Wide steps = Wide(i < rising ? i : i - count + 1);
  out[i] = Out(numbers[i < rising ? 0 : 2] + steps * numbers[1]);
}

extern "C" __global__ void __launch_bounds__(THREADS)
ramp_int32(uint32* out, const uint64* numbers, const int64 count, const int64 rising) {
  fill_ramp(out, numbers, count, rising);
}

extern "C" __global__ void __launch_bounds__(THREADS)
ramp_int64(uint64* out, const uint64* numbers, const int64 count, const int64 rising) {
  fill_ramp(out, numbers, count, rising);
}

extern "C" __global__ void __launch_bounds__(THREADS)
ramp_float32(float* out, const double* numbers, const int64 count, const int64 rising) {
  fill_ramp(out, numbers, count, rising);
}

extern "C" __global__ void __launch_bounds__(THREADS)
ramp_float64(double* out, const double* numbers, const int64 count, const int64 rising) {
  fill_ramp(out, numbers, count, rising);
}
