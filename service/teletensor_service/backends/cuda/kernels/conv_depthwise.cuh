// conv1d for groups with too few output channels to share their loads. A thread computes four
// positions of one output line, straight from the cache. A term is one tap of one input channel.
// Grid::across counts the threads of a line, and 2^lane_bits of them take neighbouring positions.
#pragma once
#include "conv.cuh"

constexpr int DEPTHWISE_THREADS = 256;

template <class Index>
__device__ void depthwise(const Task& task) {
  constexpr int POSITIONS = 4, WARP = 32;
  const Conv& c = task.conv;
  Index line = Index(blockIdx.x) * DEPTHWISE_THREADS + threadIdx.x;
  const Index in_line = split_off(line, task.grid.across);
  const Index lanes = 1 << uint32(task.grid.lane_bits);
  const Index first_position = (in_line & ~(lanes - 1)) * POSITIONS + (in_line & (lanes - 1));
  Index sample = line;
  const Index row = split_off(sample, c.out_channels), group = split_off(sample, c.groups);
  if (sample >= c.batch) return;
  const Index out_channel = group * Index(c.out_channels.value) + row;

  Index channel = task.first_term();
  Index tap = split_off(channel, c.taps);
  const Index dilation = c.dilation, length = c.length, element_step = c.element_step;
  const Index hop = lanes * Index(c.stride.value), hop_step = hop * element_step;
  // `place` and `offset` locate the input element under the first position's current tap.
  Index place = first_position * Index(c.stride.value) - Index(c.left) + tap * dilation;
  Index offset = sample * Index(c.sample_step) + place * element_step +
                 (group * Index(c.in_channels) + channel) * Index(c.channel_step);
  const Element* weight = task.kernel + (out_channel * Index(task.grid.terms) + task.first_term());

  Sum sums[POSITIONS];
#pragma unroll
  for (int j = 0; j < POSITIONS; ++j) sums[j] = task.initial_sum(out_channel);
  // Away from a line's ends no bounds are checked, and each load's offset is in its instruction.
  const Index first_place = (in_line & ~(lanes - 1)) * POSITIONS * Index(c.stride.value);
  const Index reach = POSITIONS * hop + (Index(c.taps.value) - 1) * dilation;
  const bool is_inside = lanes == WARP && c.stride.value == 1 && element_step == 1 &&
                         first_place >= c.left && first_place - Index(c.left) + reach <= length;
  for (Index left = task.end_term() - task.first_term(); left; tap = 0) {
    const Index taps = min(Index(c.taps.value) - tap, left);
    const auto add_taps = [&](auto read) {
#pragma unroll 4
      for (Index i = 0; i < taps; ++i, ++weight) {
#pragma unroll
        for (int j = 0; j < POSITIONS; ++j) {
          sums[j] += Sum(widened(*weight)) * Sum(widened(read(j)));
        }
        place += dilation, offset += dilation * element_step;
      }
    };
    if (is_inside) {
      add_taps([&](int j) { return (task.input + as_signed(offset))[j * WARP]; });
    } else {
      add_taps([&](int j) {
        return place + j * hop < length ? task.input[as_signed(offset + j * hop_step)] : Element{};
      });
    }
    const Index window = Index(c.taps.value) * dilation;
    left -= taps, place -= window, offset += Index(c.channel_step) - window * element_step;
  }

  task.store([&](auto write) {
#pragma unroll
    for (int j = 0; j < POSITIONS; ++j) {
      const Index position = first_position + j * lanes, count = c.out_length.value;
      if (position < count) write(line * count + position, sums[j]);
    }
  });
}
