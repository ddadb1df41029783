// A convolution on tensor cores, as an implicit GEMM. Rows are a group's output channels, and
// columns are the positions of all samples. The sums run over chunks of input channels, and for
// each of those over the taps, whose loads overlap and so find each other's data in the L1 cache.
//
// mma_pack.cu has made the weights [group][chunk][tap][row], and the padded input
// [group][sample][chunk][y][x]. blockIdx.y picks a range of the chunks (split-K).
//
// The program defines KERNEL, the EPILOGUE macros, the tile's ROWS and COLUMNS, the DEPTH of a
// stage in chunks, and the BLOCKS that must fit a multiprocessor together.
#include "divide.cuh"
#include "mma.cuh"
#include "mma_epilogue.cuh"

// Four warps take a quarter of the tile each.
constexpr int THREADS = 128, WARPS = THREADS / WARP;
constexpr int OWN_ROWS = ROWS / 2, OWN_COLUMNS = COLUMNS / 2;
constexpr int DOWN = OWN_ROWS / 16, ACROSS = OWN_COLUMNS / 16, STEPS = DEPTH / 2;
constexpr int STAGE = DEPTH * (ROWS + COLUMNS);
// A block may declare 48 KiB. On Turing, where copies are not asynchronous, more stages would hide
// no latency, but a second block on the multiprocessor does.
constexpr int STAGES = IS_TURING ? 2 : 48 * 1024 / (STAGE * sizeof(Chunk));

struct Convolution {
  // `down` and `across` count the tiles of rows and of columns.
  Divisor down, across, positions, width, taps_down, taps_across, channels;
  uint64 rows, columns, chunks, range_chunks, outputs;
  // The packed input's strides: between positions, and then between the terms of a sum.
  uint64 group_step, sample_step, y_step, x_step, chunk_step, tap_y_step, tap_x_step;
  int64 bias_step;
};

using Sums = float[DOWN][2 * ACROSS][4];

struct Tile {
  uint32 group, first_row, first_column, begin, end;

  __device__ explicit Tile(const Convolution& c) : group(blockIdx.x) {
    first_row = split_off(group, c.down) * ROWS;
    first_column = split_off(group, c.across) * COLUMNS;
    begin = blockIdx.y * uint32(c.range_chunks);
    end = min(begin + uint32(c.range_chunks), uint32(c.chunks));
  }
};

// Brings one stage after another to shared memory. A warp copies every fourth chunk of all the
// rows and columns. Those past the end read other data, and their sums are never stored.
struct Loader {
  const Convolution& c;
  const Chunk *weights, *input;
  uint32 chunk, end, own, offsets[COLUMNS / WARP];

  __device__ Loader(const Convolution& c, const Tile& tile, const Chunk* all_weights,
                    const Chunk* all_input, uint32 warp)
      : c(c), chunk(tile.begin + warp), end(tile.end), own(warp) {
    weights = all_weights + (tile.group * uint32(c.chunks * c.rows) + tile.first_row);
    input = all_input + tile.group * uint32(c.group_step);
#pragma unroll
    for (int i = 0; i < COLUMNS / WARP; ++i) {
      uint32 sample = min(tile.first_column + i * WARP + lane_number(), uint32(c.columns) - 1);
      uint32 y = split_off(sample, c.positions);
      const uint32 x = split_off(y, c.width);
      offsets[i] = sample * uint32(c.sample_step) + y * uint32(c.y_step) + x * uint32(c.x_step);
    }
  }

  // Past the last chunk both factors are zero, so that no NaN comes of it.
  __device__ void start(Chunk* stage) {
#pragma unroll
    for (int depth = 0; depth < DEPTH; depth += WARPS, chunk += WARPS) {
      const bool is_read = chunk < end;
      uint32 rest = min(chunk, end - 1);
      const Chunk* rows = weights + (rest * uint32(c.rows) + lane_number());
      const uint32 x = split_off(rest, c.taps_across), y = split_off(rest, c.taps_down);
      const Chunk* columns = input + (rest * uint32(c.chunk_step) + y * uint32(c.tap_y_step) +
                                      x * uint32(c.tap_x_step));
      Chunk* left = stage + (depth + own) * ROWS + lane_number();
      Chunk* right = stage + DEPTH * ROWS + (depth + own) * COLUMNS + lane_number();
#pragma unroll
      for (int i = 0; i < ROWS; i += WARP) start_copy<false>(left + i, rows + i, is_read);
#pragma unroll
      for (int i = 0; i < COLUMNS; i += WARP) {
        start_copy<true>(right + i, columns + offsets[i / WARP], is_read);
      }
    }
    commit_copies();
  }
};

// Each step's fragments are loaded during the step before. So a stage is free before its last
// step, and is filled again at once, while the other stages are used. The caller has started the
// copies into every stage.
__device__ inline void accumulate(Sums& sums, Chunk* stages, Loader& loader, int chunks,
                                  uint32 warp) {
  const uint32 left = left_place<ROWS>() + warp / 2 * OWN_ROWS;
  const uint32 right = DEPTH * ROWS + right_place<COLUMNS>() + warp % 2 * OWN_COLUMNS;
  Fragment a[2][DOWN], b[2][ACROSS];
  uint32 stage = 0;
  const auto load = [&](int step) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
      load_matrices(a[step % 2][i], stages + stage + left + 2 * step * ROWS + 16 * i);
    }
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) {
      load_matrices(b[step % 2][j], stages + stage + right + 2 * step * COLUMNS + 16 * j);
    }
  };
  const auto add = [&](int step) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) {
        multiply(sums[i][2 * j], sums[i][2 * j + 1], a[step % 2][i], b[step % 2][j]);
      }
    }
  };
  const auto up_to_last_step = [&] {
#pragma unroll
    for (int step = 0; step < STEPS - 1; ++step) load(step + 1), add(step);
    wait_for_copies<STAGES - 2>();
    __syncthreads();
  };
  wait_for_copies<STAGES - 1>();
  __syncthreads();
  load(0);
  up_to_last_step();
  // The barrier comes last in the loop. Were it in the middle, the compiler would move the last
  // step's products before it, and nothing would hide the latency of the loads after it.
#pragma unroll 1
  for (chunks -= DEPTH; chunks > 0; chunks -= DEPTH) {
    Chunk* used = stages + stage;
    stage = stage == (STAGES - 1) * STAGE ? 0 : stage + STAGE;
    load(0);
    loader.start(used);
    add(STEPS - 1);
    up_to_last_step();
  }
  add(STEPS - 1);
  wait_for_copies<0>();
  __syncthreads();
}

// A warp's sums pass through shared memory, 16 rows at a time, so that neighbouring lanes store
// neighbouring elements. `store(sums, row, column)` takes 16 rows of one column.
template <class Store>
__device__ inline void store_tile(const Sums& sums, Chunk* stages, uint32 warp, Store store) {
  // With this padding, the pairs that half a warp writes lie in different banks.
  constexpr int PITCH = OWN_COLUMNS + 8;
  static_assert(WARPS * 16 * PITCH * sizeof(float) <= STAGES * STAGE * sizeof(Chunk));
  float* slab = reinterpret_cast<float*>(stages) + warp * 16 * PITCH;
  const uint32 lane = lane_number();
  auto* pairs = reinterpret_cast<Pack<float, 2>*>(slab + lane / 4 * PITCH) + lane % 4;
  // The loops stay rolled, so that the epilogue's code is there only once.
#pragma unroll 1
  for (int turn = 0; turn < DOWN; ++turn) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
      if (i != turn) continue;
#pragma unroll
      for (int j = 0; j < 2 * ACROSS; ++j) {
        pairs[4 * j] = {sums[i][j][0], sums[i][j][1]};
        pairs[4 * j + 4 * PITCH] = {sums[i][j][2], sums[i][j][3]};
      }
    }
    __syncwarp();
#pragma unroll 1
    for (uint32 column = lane; column < OWN_COLUMNS; column += WARP) {
      float values[16];
#pragma unroll
      for (int row = 0; row < 16; ++row) values[row] = slab[row * PITCH + column];
      store(values, warp / 2 * OWN_ROWS + turn * 16, warp % 2 * OWN_COLUMNS + column);
    }
    __syncwarp();
  }
}

// The first range's sums start from the bias. Only a matrix product has one for each column.
__device__ inline void start_sums(Sums& sums, const Element* row_bias, const Element* column_bias,
                                  const Convolution& c, const Tile& tile, uint32 warp) {
  const uint32 rows = c.rows, last_column = uint32(c.columns) - 1, lane = lane_number();
#pragma unroll
  for (int i = 0; i < 2 * DOWN; ++i) {
    const uint32 row = min(tile.first_row + warp / 2 * OWN_ROWS + 8 * i + lane / 4, rows - 1);
    const bool has_bias = row_bias && blockIdx.y == 0;
    const float start = has_bias ? widened(row_bias[(tile.group * rows + row) * c.bias_step]) : 0;
#pragma unroll
    for (int j = 0; j < 4 * ACROSS; ++j) sums[i / 2][j / 2][i % 2 * 2 + j % 2] = start;
  }
  if (!column_bias || blockIdx.y) return;
#pragma unroll
  for (int j = 0; j < 4 * ACROSS; ++j) {
    const uint32 own = warp % 2 * OWN_COLUMNS + j / 2 * 8 + lane % 4 * 2 + j % 2;
    const uint32 column = min(tile.first_column + own, last_column);
    const float start = widened(column_bias[column * c.bias_step]);
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i) sums[i / 2][j / 2][i % 2 * 2 + j % 2] = start;
  }
}

// Stores the first `count` of the values, `step` elements apart.
template <class T>
__device__ inline void store_column(T* to, const T (&values)[16], uint32 step, uint32 count) {
  if (count >= 16) {
#pragma unroll
    for (uint32 i = 0; i < 16; ++i) to[uint64(step) * i] = values[i];
  } else {
#pragma unroll
    for (uint32 i = 0; i < 15; ++i) {
      if (i < count) to[uint64(step) * i] = values[i];
    }
  }
}

// At most one of the biases is given.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
KERNEL(Element* out, float* partials, const Chunk* weights, const Chunk* input,
       const Element* row_bias, const Element* column_bias EPILOGUE_POINTERS,
       const __grid_constant__ Convolution c EPILOGUE_VALUES) {
  __shared__ Chunk stages[STAGES * STAGE];
  const Tile tile(c);
  const uint32 warp = warp_number(), rows = c.rows, positions = c.positions.value;
  Loader loader(c, tile, weights, input, warp);
#pragma unroll
  for (int i = 0; i < STAGES; ++i) loader.start(stages + i * STAGE);
  Sums sums;
  start_sums(sums, row_bias, column_bias, c, tile, warp);
  accumulate(sums, stages, loader, tile.end - tile.begin, warp);

  const auto epilogue = EPILOGUE;
  store_tile(sums, stages, warp, [&](const float (&values)[16], uint32 row, uint32 column) {
    uint32 sample = tile.first_column + column;
    row += tile.first_row;
    if (sample >= uint32(c.columns) || row >= rows) return;
    const uint32 position = split_off(sample, c.positions), channel = tile.group * rows + row;
    const uint32 index = (sample * uint32(c.channels.value) + channel) * positions + position;
    const uint32 count = rows - row;
    if (partials) {
      return store_column(partials + blockIdx.y * c.outputs + index, values, positions, count);
    }
    // All the epilogue's loads come before the first store, so that they are under way together.
    Element results[16];
#pragma unroll
    for (uint32 i = 0; i < 16; ++i) {
      const Output at = {sample, channel + min(i, count - 1), position};
      results[i] = epilogue(converted<Element>(values[i]), at);
    }
    store_column(out + index, results, positions, count);
  });
}

// The second launch of a split sum. It adds up each output's partial sums in a fixed order.
extern "C" __global__ void __launch_bounds__(THREADS)
sum_ranges(Element* out, const float* partials EPILOGUE_POINTERS,
           const __grid_constant__ Convolution c, int64 ranges EPILOGUE_VALUES) {
  const uint32 index = blockIdx.x * THREADS + threadIdx.x;
  if (index >= c.outputs) return;
  float sum = 0;
#pragma unroll 4
  for (int range = 0; range < int(ranges); ++range) sum += partials[range * c.outputs + index];
  Output at = {index};
  at.column = split_off(at.sample, c.positions);
  at.row = split_off(at.sample, c.channels);
  const auto epilogue = EPILOGUE;
  out[index] = epilogue(converted<Element>(sum), at);
}
