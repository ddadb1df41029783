// conv1d for long filters without dilation. A block computes a tile of one output line. A thread
// slides the taps over a window in registers, so that each value read serves up to twelve sums.
//
// With a stride, every stride-th tap forms a filter of its own over every stride-th element: a
// phase. A term is a chunk of one phase of one input channel.
// Grid::across counts the tiles of a line, and Grid::down the chunks of a phase.
#pragma once
#include "conv.cuh"

constexpr int FILTER_THREADS = 128;

__device__ inline void long_filter(const Task& task) {
  // With three quads for each thread, those that are read together lie in different banks.
  constexpr int POSITIONS = 12, TILE = FILTER_THREADS * POSITIONS;
  constexpr int CHUNK = 256, SLIDE = 16;
  __shared__ Quad inputs[(TILE + CHUNK) / 4];
  __shared__ Quad taps[CHUNK / 4];

  const Conv& c = task.conv;
  const int thread = threadIdx.x;
  uint32 line = blockIdx.x;
  const uint64 first_position = uint64(split_off(line, task.grid.across)) * TILE;
  uint32 sample = line;
  const uint64 row = split_off(sample, c.out_channels), group = split_off(sample, c.groups);
  const uint64 out_channel = group * c.out_channels.value + row;

  Sum sums[POSITIONS];
#pragma unroll
  for (int j = 0; j < POSITIONS; ++j) sums[j] = task.initial_sum(out_channel);

  for (uint64 term = task.first_term(); term < task.end_term(); ++term) {
    uint64 channel = term;
    const uint64 chunk = split_off(channel, task.grid.down), phase = split_off(channel, c.stride);
    const uint64 first_tap = chunk * CHUNK * c.stride.value + phase;
    const uint64 phase_taps = quotient(c.taps.value - phase + c.stride.value - 1, c.stride);
    const int count = int(min(phase_taps - chunk * CHUNK, uint64(CHUNK)));
    const Element* weights = task.kernel + (out_channel * c.in_channels + channel) * c.taps.value;
    const Element* input = task.input + sample * c.sample_step +
                           int64(group * c.in_channels + channel) * c.channel_step;
    const uint64 first_place = first_position * c.stride.value + first_tap - c.left;

    // Every load is under way before the first is waited for.
    Element loaded[(TILE + CHUNK) / FILTER_THREADS];
#pragma unroll
    for (int i = 0; i < TILE + CHUNK; i += FILTER_THREADS) {
      const uint64 place = first_place + (i + thread) * c.stride.value;
      const bool is_read = place < c.length && i + thread < TILE + count;
      loaded[i / FILTER_THREADS] = is_read ? input[int64(place) * c.element_step] : Element{};
    }
    for (int i = thread; i < count; i += FILTER_THREADS) {
      taps[i / 4].at[i % 4] = widened(weights[first_tap + i * c.stride.value]);
    }
#pragma unroll
    for (int i = 0; i < TILE + CHUNK; i += FILTER_THREADS) {
      inputs[(i + thread) / 4].at[thread % 4] = widened(loaded[i / FILTER_THREADS]);
    }
    __syncthreads();
    for (int done = 0; done < count; done += SLIDE) {
      Quad window[(POSITIONS + SLIDE) / 4], w[SLIDE / 4];
#pragma unroll
      for (int i = 0; i < (POSITIONS + SLIDE) / 4; ++i) {
        window[i] = inputs[thread * (POSITIONS / 4) + done / 4 + i];
      }
#pragma unroll
      for (int i = 0; i < SLIDE / 4; ++i) w[i] = taps[done / 4 + i];
#pragma unroll
      for (int tap = 0; tap < SLIDE; ++tap) {
        // A tap of zero past the end would spread a NaN to outputs that do not read it.
        if (done + tap >= count) break;
#pragma unroll
        for (int j = 0; j < POSITIONS; ++j) {
          sums[j] += w[tap / 4].at[tap % 4] * window[(tap + j) / 4].at[(tap + j) % 4];
        }
      }
    }
    __syncthreads();
  }

  // The sums pass through shared memory, so that neighbouring threads store neighbouring elements.
#pragma unroll
  for (int j = 0; j < POSITIONS; ++j) inputs[thread * (POSITIONS / 4) + j / 4].at[j % 4] = sums[j];
  __syncthreads();
  task.store([&](auto write) {
#pragma unroll
    for (int i = 0; i < TILE; i += FILTER_THREADS) {
      const uint64 position = first_position + i + thread, length = c.out_length.value;
      if (position >= length) continue;
      write(line * length + position, inputs[(i + thread) / 4].at[thread % 4]);
    }
  });
}
