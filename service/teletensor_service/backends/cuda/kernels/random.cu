// Random numbers, with the same bits as on the CPU. One program serves every dtype.
#include "indices.cuh"

constexpr int THREADS = 256, SHUFFLE_ROUNDS = 12;

// These mirror backends/ops/random.py, and Sampling in spec/ops/random.py.
enum Fault { NONE, NEGATIVE, NOT_FINITE, ALL_ZERO, TOO_FEW };
struct Shuffle { uint64 length, rows, columns; };
struct Sampling { uint64 rows, categories, samples, is_distinct; };

struct Bits {
  uint32 words[4];

  __device__ uint64 pair(int number) const {
    return uint64(words[2 * number + 1]) << 32 | words[2 * number];
  }
};

__device__ inline uint64 thread_number() { return uint64(blockIdx.x) * THREADS + threadIdx.x; }

// Philox4x32-10.
__device__ inline Bits draw_bits(uint64 seed, uint64 counter) {
  constexpr uint32 FACTOR_A = 0xD2511F53, FACTOR_C = 0xCD9E8D57;
  uint32 a = uint32(counter), b = uint32(counter >> 32), c = 0, d = 0;
  uint32 key_a = uint32(seed), key_c = uint32(seed >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round, key_a += 0x9E3779B9, key_c += 0xBB67AE85) {
    const uint32 next_a = __umulhi(c, FACTOR_C) ^ b ^ key_a;
    const uint32 next_c = __umulhi(a, FACTOR_A) ^ d ^ key_c;
    b = c * FACTOR_C, d = a * FACTOR_A, a = next_a, c = next_c;
  }
  return {{a, b, c, d}};
}

// In these three, a thread draws the bits of one counter.
extern "C" __global__ void __launch_bounds__(THREADS)
uniform_float32(float* out, const uint64* seed, const int64 count, const int64 kept) {
  const uint64 first = 4 * thread_number();
  if (first >= count) return;
  const Bits bits = draw_bits(*seed, thread_number());
  const float unit = 1.0f / float(1 << kept);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i < count) out[first + i] = float(bits.words[i] >> (32 - kept)) * unit;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
uniform_float64(double* out, const uint64* seed, const int64 count, const int64 kept) {
  const uint64 first = 2 * thread_number();
  if (first >= count) return;
  const Bits bits = draw_bits(*seed, thread_number());
  const double unit = 1.0 / double(1ull << kept);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (first + i < count) out[first + i] = double(bits.pair(i) >> (64 - kept)) * unit;
  }
}

// `numbers` are the least value, and the greatest step up from it.
extern "C" __global__ void __launch_bounds__(THREADS)
integers(uint64* out, const uint64* seed, const uint64* numbers, const int64 count) {
  const uint64 first = 2 * thread_number(), choices = numbers[1] + 1;
  if (first >= count) return;
  const Bits bits = draw_bits(*seed, thread_number());
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    // `choices` has wrapped to 0 if every int64 is one.
    const uint64 step = choices ? __umul64hi(bits.pair(i), choices) : bits.pair(i);
    if (first + i < count) out[first + i] = numbers[0] + step;
  }
}

__device__ inline uint32 rotated(uint32 place, uint32 side, uint32 mixed) {
  mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B;
  mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35;
  place += __umulhi(mixed, side);
  return min(place, place - side);
}

extern "C" __global__ void __launch_bounds__(THREADS)
permutation(uint64* out, const uint64* seed, const Shuffle shuffle) {
  uint64 cell = thread_number();
  if (cell >= shuffle.length) return;
  uint32 row = uint32(cell / shuffle.columns), column = uint32(cell % shuffle.columns);
  do {
#pragma unroll 1
    for (int counter = 0; counter < SHUFFLE_ROUNDS / 4; ++counter) {
      const Bits keys = draw_bits(*seed, counter);
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        row = rotated(row, uint32(shuffle.rows), column + keys.words[i]);
        column = rotated(column, uint32(shuffle.columns), row + keys.words[i + 1]);
      }
    }
    cell = row * shuffle.columns + column;
  } while (cell >= shuffle.length);
  out[thread_number()] = cell;
}

extern "C" __global__ void __launch_bounds__(THREADS)
check_rows(const double* totals, const double* least, const uint64* positives, uint64* error_slot,
           const Sampling sampling) {
  const uint64 row = thread_number();
  if (row >= sampling.rows) return;
  const double total = totals[(row + 1) * sampling.categories - 1];
  const Fault fault = least[row] < 0                                              ? NEGATIVE
                      : !(total < infinity())                                     ? NOT_FINITE
                      : total == 0                                                ? ALL_ZERO
                      : sampling.is_distinct && positives[row] < sampling.samples ? TOO_FEW
                                                                                  : NONE;
  if (fault != NONE) report_bad_index(error_slot, row, fault);
}

// Whatever the totals hold, it finds one of the categories.
extern "C" __global__ void __launch_bounds__(THREADS)
search_rows(uint64* out, const double* totals, const double* uniform, const Sampling sampling) {
  const uint64 sample = thread_number();
  if (sample >= sampling.rows * sampling.samples) return;
  const double* row = totals + sample / sampling.samples * sampling.categories;
  const double total = row[sampling.categories - 1], product = uniform[sample] * total;
  // A subnormal product may round up to the total, which no running total is past.
  const double share = product < total ? product : 0;
  uint64 found = 0;
  for (uint64 left = sampling.categories; left > 1; left -= left / 2) {
    if (row[found + left / 2 - 1] <= share) found += left / 2;
  }
  out[sample] = found;
}
