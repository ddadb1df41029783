// conv2d and its weight's gradient, as one implicit matrix product. Element is float32, float64 or
// uint64.
//
// The left factor is the input, seen as a matrix of output positions by taps. In conv2d, positions
// are the rows and taps are the terms that are summed over. In the weight's gradient it is the
// other way round. The columns are a group's output channels. The terms are cut into slices, and
// `out` holds a whole result for each.
#include "divide.cuh"
#include "sum_partials.cuh"

// Three nested loops through the input. The outermost has as many steps as are needed.
struct Walk {
  Divisor height, width;
  // The offset of a step in the outer loop, and the rows and the columns of one in the other two.
  int64 outer_step, down, across;
};

struct Product {
  Walk row_walk, term_walk;
  // So many rows of a column lie side by side in the result.
  Divisor groups, run;
  uint64 rows, terms, columns, slice_terms, outputs;
  // The input's sizes, the padding before it, and its strides.
  uint64 height, width;
  int64 top, left, group_step, y_step, x_step;
  // The right factor's strides: to the next column, and in each loop over the terms.
  int64 column_step, right_outer, right_down, right_across;
  int64 bias_step;
};

struct Counters {
  uint64 outer, down, across;

  __device__ Counters(uint64 number, const Walk& walk) : outer(number) {
    across = split_off(outer, walk.width);
    down = split_off(outer, walk.height);
  }
  __device__ int64 in_right(const Product& p) const {
    return outer * p.right_outer + down * p.right_down + across * p.right_across;
  }
};

// What a row or a term adds to a place in the input. It wraps, so padding compares as beyond it.
struct Place {
  uint64 offset, y, x;

  __device__ Place() {}
  __device__ Place(const Counters& at, const Walk& walk, const Product& p, int64 top, int64 left)
      : y(at.down * walk.down - top), x(at.across * walk.across - left) {
    offset = at.outer * walk.outer_step + y * p.y_step + x * p.x_step;
  }
};

__device__ inline Place row_place(uint64 row, uint64 group, const Product& p) {
  Place place(Counters(row, p.row_walk), p.row_walk, p, p.top, p.left);
  place.offset += group * p.group_step;
  return place;
}

__device__ inline Element left_factor(const Element* input, const Place& row, const Place& term,
                                      const Product& p) {
  const bool is_inside = row.y + term.y < p.height && row.x + term.x < p.width;
  return is_inside ? input[int64(row.offset + term.offset)] : Element(0);
}

__device__ inline Element initial_sum(const Element* bias, uint64 channel, uint64 slice,
                                      const Product& p) {
  return bias && slice == 0 ? bias[int64(channel) * p.bias_step] : Element(0);
}

constexpr int THREADS = 256;
// So many must fit a multiprocessor together, which bounds the registers of each thread.
constexpr int TILED_BLOCKS = sizeof(Element) == 4 ? 2 : 1;

// A block takes a tile, DEPTH terms at a time through shared memory, while the next are on their
// way into registers. `down` counts the tiles of rows, and `across` those of columns.
extern "C" __global__ void __launch_bounds__(THREADS, TILED_BLOCKS)
tiled(Element* out, const Element* input, const Element* right, const Element* bias,
      const __grid_constant__ Product p, const __grid_constant__ Divisor down,
      const __grid_constant__ Divisor across) {
  constexpr int ROWS = 128, COLUMNS = 64, DEPTH = 8, WARP = THREADS / DEPTH;
  constexpr int OWN_ROWS = ROWS / WARP, OWN_COLUMNS = COLUMNS / DEPTH, RIGHT_LOADS = COLUMNS / WARP;
  using Quad = Pack<Element, 4>;
  // A thread's rows lie a warp apart, so that neighbours load and store neighbouring elements.
  __shared__ Quad lefts[2][DEPTH][WARP];
  // The padding puts one column's terms in different banks.
  __shared__ Quad rights[2][DEPTH][COLUMNS / 4 + 1];

  const uint32 thread = threadIdx.x, lane = thread % WARP, warp = thread / WARP;
  uint32 slice = blockIdx.x;
  const uint64 first_column = uint64(split_off(slice, across)) * COLUMNS;
  const uint64 first_row = uint64(split_off(slice, down)) * ROWS;
  const uint32 group = split_off(slice, p.groups);
  const uint64 begin = slice * p.slice_terms, end = min(begin + p.slice_terms, p.terms);
  const auto channel_of = [&](uint32 column) {
    return group * p.columns + min(first_column + column, p.columns - 1);
  };

  // Rows and columns past the end repeat the last, and are never stored.
  Place rows[OWN_ROWS];
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    rows[i] = row_place(min(first_row + i * WARP + lane, p.rows - 1), group, p);
  }
  // Past the last term both factors are zero, so that no NaN comes of it.
  Quad next_left;
  Element next_rights[RIGHT_LOADS];
  const auto fetch = [&](uint64 first) {
    const Place term(Counters(first + warp, p.term_walk), p.term_walk, p, 0, 0);
#pragma unroll
    for (int i = 0; i < OWN_ROWS; ++i) {
      next_left.at[i] = first + warp < end ? left_factor(input, rows[i], term, p) : Element(0);
    }
    const int64 offset = Counters(first + thread % DEPTH, p.term_walk).in_right(p);
#pragma unroll
    for (int i = 0; i < RIGHT_LOADS; ++i) {
      const int64 column = channel_of(thread / DEPTH + i * WARP) * p.column_step;
      next_rights[i] = first + thread % DEPTH < end ? right[column + offset] : Element(0);
    }
  };
  fetch(begin);

  Element sums[OWN_COLUMNS][OWN_ROWS];
#pragma unroll
  for (int j = 0; j < OWN_COLUMNS; ++j) {
    const Element start = initial_sum(bias, channel_of(warp * OWN_COLUMNS + j), slice, p);
#pragma unroll
    for (int i = 0; i < OWN_ROWS; ++i) sums[j][i] = start;
  }

  int buffer = 0;
  for (uint64 first = begin; first < end; first += DEPTH, buffer ^= 1) {
    lefts[buffer][warp][lane] = next_left;
#pragma unroll
    for (int i = 0; i < RIGHT_LOADS; ++i) {
      const uint32 column = thread / DEPTH + i * WARP;
      rights[buffer][thread % DEPTH][column / 4].at[column % 4] = next_rights[i];
    }
    fetch(first + DEPTH);
    __syncthreads();
#pragma unroll
    for (int term = 0; term < DEPTH; ++term) {
      const Quad values = lefts[buffer][term][lane];
#pragma unroll
      for (int quad = 0; quad < OWN_COLUMNS / 4; ++quad) {
        const Quad factors = rights[buffer][term][warp * OWN_COLUMNS / 4 + quad];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
#pragma unroll
          for (int i = 0; i < OWN_ROWS; ++i) sums[quad * 4 + j][i] += factors.at[j] * values.at[i];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    uint64 outer = first_row + i * WARP + lane;
    if (outer >= p.rows) break;
    const uint64 place = split_off(outer, p.run), column = first_column + warp * OWN_COLUMNS;
    const uint64 line = (outer * p.groups.value + group) * p.columns + column;
    const uint64 index = slice * p.outputs + line * p.run.value + place;
#pragma unroll
    for (int j = 0; j < OWN_COLUMNS; ++j) {
      if (column + j < p.columns) out[index + j * p.run.value] = sums[j][i];
    }
  }
}

// For groups with too few output channels to share their loads, such as depthwise ones. A thread
// computes one element of one slice, straight from the cache.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
direct(Element* out, const Element* input, const Element* right, const Element* bias,
       const __grid_constant__ Product p, const __grid_constant__ Divisor outputs,
       const __grid_constant__ Divisor columns) {
  const uint64 index = uint64(blockIdx.x) * THREADS + threadIdx.x;
  uint64 slice = index, outer = split_off(slice, outputs);
  const uint64 begin = slice * p.slice_terms, end = min(begin + p.slice_terms, p.terms);
  if (begin >= end) return;
  const uint64 place = split_off(outer, p.run), column = split_off(outer, columns);
  const uint64 group = split_off(outer, p.groups), channel = group * p.columns + column;
  const Place row = row_place(outer * p.run.value + place, group, p);
  const Walk& walk = p.term_walk;
  Element sum = initial_sum(bias, channel, slice, p);
  for (uint64 number = begin; number < end;) {
    const Counters at(number, walk);
    const uint64 line_end = min(number + walk.width.value - at.across, end);
    Place term(at, walk, p, 0, 0);
    int64 offset = channel * p.column_step + at.in_right(p);
    for (; number < line_end; ++number, offset += p.right_across) {
      sum += left_factor(input, row, term, p) * right[offset];
      term.x += walk.across, term.offset += uint64(walk.across) * p.x_step;
    }
  }
  out[index] = sum;
}
