// Packs both operands of a product for tensor cores, in one launch: see mma.cuh.
//
// A source is seen as [sample, group, channel, y, x], with any strides. Its channels are rounded
// to Operand and gathered into chunks, and all that lies outside it becomes zeros. So the kernels
// that follow make only aligned loads of 16 bytes, and check no bounds.
#include "divide.cuh"
#include "mma.cuh"

constexpr int THREADS = 256;

// Place n along an axis of the target is n * hop - before in the source.
struct Axis {
  Divisor places;
  int64 hop, before;
  uint64 length;
};

struct PackedOperand {
  uint64 count, channels;
  // Whether neighbouring threads take neighbouring chunks. Otherwise they take neighbouring x.
  int64 is_along_channels;
  Divisor groups, chunks;
  Axis y, x;
  // The source's steps are in elements, and the target's are in chunks.
  int64 source_steps[5], target_steps[5];
};

__device__ inline void pack(Chunk* target, const Element* source, const PackedOperand& p,
                            uint32 block) {
  uint32 sample = block * THREADS + threadIdx.x, chunk = 0;
  if (sample >= p.count) return;
  if (p.is_along_channels) chunk = split_off(sample, p.chunks);
  const uint32 x = split_off(sample, p.x.places), y = split_off(sample, p.y.places);
  if (!p.is_along_channels) chunk = split_off(sample, p.chunks);
  const uint32 group = split_off(sample, p.groups), first = chunk * CHUNK_TERMS;

  // These wrap, so a place in the padding before the source compares as beyond it.
  const uint64 row = y * p.y.hop - p.y.before, column = x * p.x.hop - p.x.before;
  const bool is_inside = row < p.y.length && column < p.x.length;
  const int channels = is_inside ? int(p.channels) - int(first) : 0;
  const int64 *from = p.source_steps, *to = p.target_steps;
  const uint64 offset =
      row * from[3] + column * from[4] + sample * from[0] + group * from[1] + first * from[2];
  Chunk words;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    words.at[word] = operand_word([&](int term) {
      const int channel = word * WORD_TERMS + term;
      return channel < channels ? source[int64(offset + channel * from[2])] : Element{};
    });
  }
  target[sample * uint32(to[0]) + group * uint32(to[1]) + chunk * uint32(to[2]) +
         y * uint32(to[3]) + x * uint32(to[4])] = words;
}

extern "C" __global__ void __launch_bounds__(THREADS)
pack_operands(Chunk* first_target, const Element* first_source, Chunk* second_target,
              const Element* second_source, const __grid_constant__ PackedOperand first,
              const __grid_constant__ PackedOperand second, int64 first_blocks) {
  if (blockIdx.x < first_blocks) pack(first_target, first_source, first, blockIdx.x);
  else pack(second_target, second_source, second, blockIdx.x - uint32(first_blocks));
}
