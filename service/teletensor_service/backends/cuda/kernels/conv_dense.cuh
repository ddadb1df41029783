// An implicit GEMM: rows are a group's output channels, columns are the positions of all samples
// in a row, and a term is one tap of one input channel.
// Grid::across counts the tiles of columns, and Grid::down those of rows.
//
// DEPTH terms at a time pass through shared memory, in two buffers, while the next are on their way
// into registers. A thread holds its sums in registers, and reads its factors as quads. The columns
// of a quad lie ACROSS apart, so that neighbouring threads load and store neighbouring elements.
#pragma once
#include "conv.cuh"

template <class Index, int ROWS, int COLUMNS, int OWN_ROWS, int OWN_COLUMNS>
__device__ void dense(const Task& task) {
  constexpr int DEPTH = 8;
  constexpr int DOWN = ROWS / OWN_ROWS, ACROSS = COLUMNS / OWN_COLUMNS;
  // This many threads load one term.
  constexpr int LOADERS = DOWN * ACROSS / DEPTH;
  constexpr int WEIGHT_LOADS = ROWS / LOADERS, QUAD_LOADS = COLUMNS / 4 / LOADERS;
  static_assert(WEIGHT_LOADS * LOADERS == ROWS && QUAD_LOADS * LOADERS * 4 == COLUMNS);
  // The padding puts one row's terms in different banks.
  __shared__ Quad weights[2][DEPTH][ROWS / 4 + 1];
  __shared__ Quad inputs[2][DEPTH][COLUMNS / 4];

  const Conv& c = task.conv;
  const uint32 thread = threadIdx.x;
  uint32 group = blockIdx.x;
  const Index first_row = Index(split_off(group, task.grid.down)) * ROWS;
  const Index first_column = Index(split_off(group, task.grid.across)) * COLUMNS;
  const Index rows = c.out_channels.value, columns = c.batch * c.out_length.value;
  const Index end = task.end_term();
  const auto column_of = [&](uint32 quad, int lane) {
    return first_column + (quad / ACROSS * 4 + lane) * ACROSS + quad % ACROSS;
  };

  // What this thread loads. Rows and columns past the end repeat the last, and are never stored.
  Index weight_offsets[WEIGHT_LOADS], places[QUAD_LOADS][4], input_offsets[QUAD_LOADS][4];
#pragma unroll
  for (int i = 0; i < WEIGHT_LOADS; ++i) {
    const Index row = min(first_row + thread / DEPTH + i * LOADERS, rows - 1);
    weight_offsets[i] = (group * rows + row) * Index(task.grid.terms);
  }
#pragma unroll
  for (int i = 0; i < QUAD_LOADS; ++i) {
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) {
      Index sample = min(column_of(thread % LOADERS + i * LOADERS, lane), columns - 1);
      const Index place = split_off(sample, c.out_length) * Index(c.stride.value) - Index(c.left);
      places[i][lane] = place;
      input_offsets[i][lane] = sample * Index(c.sample_step) + place * Index(c.element_step) +
                               group * Index(c.in_channels) * Index(c.channel_step);
    }
  }

  // Past the last term both factors are zero, so that no NaN comes of it.
  Element next_weights[WEIGHT_LOADS], next_inputs[QUAD_LOADS][4];
  const auto fetch = [&](Index first) {
    const Index term = first + thread % DEPTH;
#pragma unroll
    for (int i = 0; i < WEIGHT_LOADS; ++i) {
      next_weights[i] = term < end ? task.kernel[weight_offsets[i] + term] : Element{};
    }
    Index channel = first + thread / LOADERS;
    const Index length = channel < end ? Index(c.length) : 0;
    const Index shift = split_off(channel, c.taps) * Index(c.dilation);
    const Index offset = channel * Index(c.channel_step) + shift * Index(c.element_step);
#pragma unroll
    for (int i = 0; i < QUAD_LOADS; ++i) {
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        next_inputs[i][lane] = places[i][lane] + shift < length
                                   ? task.input[as_signed(input_offsets[i][lane] + offset)]
                                   : Element{};
      }
    }
  };
  fetch(task.first_term());

  const uint32 x = thread % ACROSS, y = thread / ACROSS;
  const auto own_row = [&](int i) { return first_row + (i / 4 * DOWN + y) * 4 + i % 4; };
  Sum sums[OWN_ROWS][OWN_COLUMNS];
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const Sum start = task.initial_sum(group * c.out_channels.value + min(own_row(i), rows - 1));
#pragma unroll
    for (int j = 0; j < OWN_COLUMNS; ++j) sums[i][j] = start;
  }

  int buffer = 0;
  for (Index first = task.first_term(); first < end; first += DEPTH, buffer ^= 1) {
#pragma unroll
    for (int i = 0; i < WEIGHT_LOADS; ++i) {
      const uint32 row = thread / DEPTH + i * LOADERS;
      weights[buffer][thread % DEPTH][row / 4].at[row % 4] = widened(next_weights[i]);
    }
#pragma unroll
    for (int i = 0; i < QUAD_LOADS; ++i) {
      Quad quad;
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) quad.at[lane] = widened(next_inputs[i][lane]);
      inputs[buffer][thread / LOADERS][thread % LOADERS + i * LOADERS] = quad;
    }
    // The barrier keeps the compiler from putting these loads off until their values are due.
    fetch(first + DEPTH);
    __syncthreads();
#pragma unroll
    for (int term = 0; term < DEPTH; ++term) {
      Quad w[OWN_ROWS / 4], v[OWN_COLUMNS / 4];
#pragma unroll
      for (int i = 0; i < OWN_ROWS / 4; ++i) w[i] = weights[buffer][term][i * DOWN + y];
#pragma unroll
      for (int j = 0; j < OWN_COLUMNS / 4; ++j) v[j] = inputs[buffer][term][j * ACROSS + x];
#pragma unroll
      for (int i = 0; i < OWN_ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < OWN_COLUMNS; ++j) sums[i][j] += w[i / 4].at[i % 4] * v[j / 4].at[j % 4];
      }
    }
  }

  task.store([&](auto write) {
#pragma unroll
    for (int j = 0; j < OWN_COLUMNS; ++j) {
      Index sample = column_of(j / 4 * ACROSS + x, j % 4);
      if (sample >= columns) break;
      const Index position = split_off(sample, c.out_length);
      const Index channel = sample * Index(task.channels()) + group * rows;
#pragma unroll
      for (int i = 0; i < OWN_ROWS; ++i) {
        const Index index = (channel + own_row(i)) * Index(c.out_length.value) + position;
        if (own_row(i) < rows) write(index, sums[i][j]);
      }
    }
  });
}
