// conv1d for filters without dilation. LANES threads compute a tile of one output line. A thread
// slides the taps over a window in registers, so that each value read serves up to twelve sums.
//
// With a stride, every stride-th tap forms a filter of its own over every stride-th element: a
// phase. A term is a chunk of one phase of one input channel.
// Grid::across counts the tiles of a line, and Grid::down the chunks of a phase.
#pragma once
#include "conv.cuh"

constexpr int FILTER_THREADS = 128;

// A chunk has up to CHUNK taps, and the window is read again after each SLIDE of them.
template <class Index, int LANES, int CHUNK, int SLIDE>
__device__ void sliding_window(const Task& task) {
  // With three quads for each thread, those that are read together lie in different banks.
  constexpr int POSITIONS = 12, TILE = LANES * POSITIONS, TILES = FILTER_THREADS / LANES;
  __shared__ Quad all_inputs[TILES][(TILE + CHUNK) / 4];
  __shared__ Quad all_taps[TILES][CHUNK / 4];

  const Conv& c = task.conv;
  const int lane = threadIdx.x % LANES;
  auto& inputs = all_inputs[threadIdx.x / LANES];
  auto& taps = all_taps[threadIdx.x / LANES];
  const Index stride = c.stride.value, element_step = c.element_step;
  const Index lines = c.batch * task.channels();
  Index line = Index(blockIdx.x) * TILES + threadIdx.x / LANES;
  const Index first_position = split_off(line, task.grid.across) * TILE;
  // Lines past the end repeat the last, and are never stored.
  Index sample = min(line, lines - 1);
  const Index row = split_off(sample, c.out_channels), group = split_off(sample, c.groups);
  const Index out_channel = group * Index(c.out_channels.value) + row;

  Sum sums[POSITIONS];
#pragma unroll
  for (int j = 0; j < POSITIONS; ++j) sums[j] = task.initial_sum(out_channel);

#pragma unroll 1
  for (Index term = task.first_term(), end = task.end_term(); term < end; ++term) {
    Index channel = term;
    const Index chunk = split_off(channel, task.grid.down), phase = split_off(channel, c.stride);
    const Index first_tap = chunk * CHUNK * stride + phase;
    const Index phase_taps = quotient(Index(c.taps.value) - phase + stride - 1, c.stride);
    const int count = int(min(phase_taps - chunk * CHUNK, Index(CHUNK)));
    const Element* weights =
        task.kernel + (out_channel * Index(c.in_channels) + channel) * Index(c.taps.value);
    Index place = (first_position + lane) * stride + first_tap - Index(c.left);
    Index offset = sample * Index(c.sample_step) + place * element_step +
                   (group * Index(c.in_channels) + channel) * Index(c.channel_step);

    // Every load is under way before the first is waited for.
    Element loaded[(TILE + CHUNK) / LANES], loaded_taps[CHUNK / LANES];
#pragma unroll
    for (int i = 0; i < TILE + CHUNK; i += LANES) {
      const bool is_read = place < Index(c.length) && (i < TILE || i + lane < TILE + count);
      loaded[i / LANES] = is_read ? task.input[as_signed(offset)] : Element{};
      place += LANES * stride, offset += LANES * stride * element_step;
    }
#pragma unroll
    for (int i = 0; i < CHUNK; i += LANES) {
      const Index tap = first_tap + (i + lane) * stride;
      loaded_taps[i / LANES] = i + lane < count ? weights[tap] : Element{};
    }
#pragma unroll
    for (int i = 0; i < TILE + CHUNK; i += LANES) {
      inputs[i / 4 + lane / 4].at[lane % 4] = widened(loaded[i / LANES]);
      if (i < CHUNK) taps[i / 4 + lane / 4].at[lane % 4] = widened(loaded_taps[i / LANES]);
    }
    __syncthreads();
    const auto slide = [&](int done, int used_taps) {
      Quad window[(POSITIONS + SLIDE) / 4], w[SLIDE / 4];
#pragma unroll
      for (int i = 0; i < (POSITIONS + SLIDE) / 4; ++i) {
        window[i] = inputs[lane * (POSITIONS / 4) + done / 4 + i];
      }
#pragma unroll
      for (int i = 0; i < SLIDE / 4; ++i) w[i] = taps[done / 4 + i];
#pragma unroll
      for (int tap = 0; tap < SLIDE; ++tap) {
        // A tap of zero past the end would spread a NaN to outputs that do not read it.
        if (tap >= used_taps) break;
#pragma unroll
        for (int j = 0; j < POSITIONS; ++j) {
          sums[j] += w[tap / 4].at[tap % 4] * window[(tap + j) / 4].at[(tap + j) % 4];
        }
      }
    };
    int done = 0;
#pragma unroll 1
    for (; done + SLIDE <= count; done += SLIDE) slide(done, SLIDE);
    if (done < count) slide(done, count - done);
    __syncthreads();
  }

  // The sums pass through shared memory, so that neighbouring threads store neighbouring elements.
#pragma unroll
  for (int j = 0; j < POSITIONS; ++j) inputs[lane * (POSITIONS / 4) + j / 4].at[j % 4] = sums[j];
  __syncthreads();
  if (line >= lines) return;
  task.store([&](auto write) {
    const Index length = c.out_length.value;
    const uint64 first = line * length + first_position + lane;
#pragma unroll
    for (int i = 0; i < TILE; i += LANES) {
      if (first_position + lane + i >= length) continue;
      write(first + i, inputs[i / 4 + lane / 4].at[lane % 4]);
    }
  });
}
