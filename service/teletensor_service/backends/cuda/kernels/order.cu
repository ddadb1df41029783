// Sorting and searching. Each element finds its own rank: first in its chunk, by counting, and then
// in runs of twice the length at each launch, by bisection. Keys are int64 for every dtype.
#include "types.cuh"

constexpr int CHUNK = 256;

// A tensor of elements that have `size` bytes, and how they become keys: see KeyCode in order.py.
struct KeyCode {
  int64 size, infinity, flip;

  __device__ int64 key(const void* data, int64 at) const {
    const int64 bits = size == 1   ? static_cast<const int8*>(data)[at]
                       : size == 2 ? static_cast<const int16*>(data)[at]
                       : size == 4 ? static_cast<const int32*>(data)[at]
                                   : static_cast<const int64*>(data)[at];
    if (!infinity) return bits ^ flip;
    const int64 greatest = int64(~uint64(0) >> (65 - 8 * size)), magnitude = bits & greatest;
    return (magnitude > infinity ? greatest : bits < 0 ? -magnitude : magnitude) ^ flip;
  }
};

// The input is [outer, length, inner], with outer * inner rows. The results are [rows, kept], and
// hold the first `run` ranks of each chunk.
struct Chunks {
  int64 rows, length, inner, run, kept;
  KeyCode code;
};

// A block takes one chunk, or as many whole rows as fit.
extern "C" __global__ void __launch_bounds__(CHUNK)
sort_chunks(int64* indices, int64* keys, const void* input, const __grid_constant__ Chunks plan) {
  __shared__ int64 shared_keys[CHUNK];
  const int size = int(min(plan.length, int64(CHUNK))), per_block = CHUNK / size;
  const int slot = threadIdx.x / size, place = threadIdx.x % size;
  const int64 chunks = (plan.length + CHUNK - 1) / CHUNK;
  const int64 unit = int64(blockIdx.x) * per_block + slot;
  const int64 row = unit / chunks, chunk = unit % chunks, index = chunk * CHUNK + place;
  const bool has_element = slot < per_block && row < plan.rows && index < plan.length;
  const int64 at = (row / plan.inner * plan.length + index) * plan.inner + row % plan.inner;
  const int64 key = has_element ? plan.code.key(input, at) : 0;
  shared_keys[threadIdx.x] = key;
  __syncthreads();
  if (!has_element) return;
  const int count = int(min(plan.length - chunk * CHUNK, int64(size)));
  int rank = 0;
  for (int i = 0; i < count; ++i) {
    const int64 other = shared_keys[slot * size + i];
    rank += other < key || (other == key && i < place);
  }
  if (rank >= plan.run) return;
  const int64 to = row * plan.kept + chunk * plan.run + rank;
  indices[to] = index;
  keys[to] = key;
}

// The sources are [rows, kept] in runs of `run`, and the results likewise. A row's last run may be
// short, or have no partner. A merged run is cut off after `out_run` ranks.
struct Merge {
  int64 rows, kept, run, out_kept, out_run;
};

extern "C" __global__ void __launch_bounds__(CHUNK)
merge_runs(int64* out_indices, int64* out_keys, const int64* indices, const int64* keys,
           const __grid_constant__ Merge plan) {
  const int64 at = int64(blockIdx.x) * CHUNK + threadIdx.x;
  if (at >= plan.rows * plan.kept) return;
  const int64 row = at / plan.kept, place = at % plan.kept, number = place / plan.run;
  const int64 key = keys[at], partner = min((number ^ 1) * plan.run, plan.kept);
  int64 low = partner, high = min(partner + plan.run, plan.kept);
  while (low < high) {
    const int64 middle = (low + high) / 2, other = keys[row * plan.kept + middle];
    // Of equal keys, those of the earlier run come first.
    if (other < key || (other == key && number % 2)) low = middle + 1;
    else high = middle;
  }
  const int64 rank = place % plan.run + low - partner;
  if (rank >= plan.out_run) return;
  const int64 to = row * plan.out_kept + number / 2 * plan.out_run + rank;
  out_indices[to] = indices[at];
  out_keys[to] = key;
}

// The values are [rows, per_row] and the sequences [rows, length], both of one dtype.
struct Search {
  int64 count, per_row, length, is_right;
  KeyCode code;
};

extern "C" __global__ void __launch_bounds__(CHUNK)
search(int64* out, const void* sequences, const void* values, const __grid_constant__ Search plan) {
  const int64 at = int64(blockIdx.x) * CHUNK + threadIdx.x;
  if (at >= plan.count) return;
  const int64 key = plan.code.key(values, at), start = at / plan.per_row * plan.length;
  int64 low = 0, high = plan.length;
  while (low < high) {
    const int64 middle = (low + high) / 2, other = plan.code.key(sequences, start + middle);
    if (other < key || (other == key && plan.is_right)) low = middle + 1;
    else high = middle;
  }
  out[at] = low;
}
