// matmul and linear. Element is a float type, or uint64.
//
// blockIdx.y picks a range of the terms (split-K). If there are several, each is summed into a
// slice of `partials`, and `sum_partials` adds the slices up.
#include "sum_partials.cuh"
#include "thread_groups.cuh"
#include "tiles.cuh"
#include "walk.cuh"

struct Product {
  // The views are the two factors.
  Walk<2> samples;
  Factor left, right;
  // Each has the stride between rows, and then that between columns.
  int64 out_steps[2], bias_steps[2];
  int64 terms, range_terms, outputs;
  // The number of blocks down and across one sample's result.
  Divisor down, across;
  GroupLayout groups;
};

// What one block computes.
struct Task {
  Element* out;
  Sum* partials;
  const Element *left, *right, *bias;
  const Product& product;
  uint32 down, across, sample;
  int64 begin, end;

  __device__ Task(Element* out, Sum* partials, const Element* left, const Element* right,
                  const Element* bias, const Product& product)
      : out(out), partials(partials), bias(bias), product(product), sample(blockIdx.x) {
    down = split_off(sample, product.down);
    across = split_off(sample, product.across);
    const Place<2> place = locate<1>(product.samples, sample);
    this->left = left + place.offset[0];
    this->right = right + place.offset[1];
    begin = blockIdx.y * product.range_terms;
    end = min(begin + product.range_terms, product.terms);
  }

  // Where this sample, and this range's slice of it, start.
  __device__ int64 first_output() const {
    return sample * product.left.lines * product.right.lines + blockIdx.y * product.outputs;
  }

  // The first range's sums start from the bias.
  __device__ Sum initial_sum(int64 bias_offset) const {
    return bias && blockIdx.y == 0 ? Sum(widened(bias[bias_offset])) : 0;
  }

  __device__ void store(int64 index, Sum sum) const {
    if (partials) partials[index] = sum;
    else out[index] = converted<Element>(sum);
  }
};

// The terms pass through two buffers in turn, while the next are on their way into registers. The
// result is row-major, and the bias is one row.
template <int SIDE, int OWN>
__device__ void tiles(const Task& task) {
  using T = Tiling<SIDE, OWN>;
  static_assert(T::THREADS == BLOCK_THREADS);
  __shared__ typename T::Layer lefts[2][T::DEPTH], rights[2][T::DEPTH];
  const Product& p = task.product;
  const typename T::Loader of_left(p.left), of_right(p.right);
  const Element* row = task.left + of_left.offset(p.left, int64(task.down) * SIDE);
  const Element* column = task.right + of_right.offset(p.right, int64(task.across) * SIDE);
  row += (task.begin + of_left.term) * p.left.term_step;
  column += (task.begin + of_right.term) * p.right.term_step;
  Pack<Element, 4> next_left, next_right;
  const auto fetch = [&](int remaining) {
    next_left = four_terms(row, p.left, remaining - of_left.term);
    next_right = four_terms(column, p.right, remaining - of_right.term);
    row += T::DEPTH * p.left.term_step, column += T::DEPTH * p.right.term_step;
  };
  // The host keeps a range short, and a 32-bit count saves registers.
  int remaining = int(task.end - task.begin);
  fetch(remaining);
  typename T::Sums sums;
#pragma unroll
  for (int j = 0; j < OWN; ++j) {
    const int64 at = min(int64(task.across) * SIDE + T::own_column(j), p.right.lines - 1);
    const Sum start = task.initial_sum(at * p.bias_steps[1]);
#pragma unroll
    for (int i = 0; i < OWN; ++i) sums[i][j] = start;
  }
#pragma unroll 1
  for (int buffer = 0; remaining > 0; buffer ^= 1) {
    of_left.put(lefts[buffer], next_left);
    of_right.put(rights[buffer], next_right);
    fetch(remaining -= T::DEPTH);
    __syncthreads();
    T::multiply(sums, lefts[buffer], rights[buffer]);
  }
  const int64 top = int64(task.down) * SIDE, edge = int64(task.across) * SIDE;
  const int rows = int(min(p.left.lines - top, int64(SIDE)));
  const int columns = int(min(p.right.lines - edge, int64(SIDE)));
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    if (T::own_row(i) >= rows) break;
    const int64 first = task.first_output() + (top + T::own_row(i)) * p.right.lines + edge;
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
      if (T::own_column(j) < columns) task.store(first + T::own_column(j), sums[i][j]);
    }
  }
}

// A thread group reads one column, once, for up to ROWS rows, which come from the cache.
__device__ inline void dots(const Task& task) {
  constexpr int ROWS = 4, FOURS = 2;
  const Product& p = task.product;
  const ThreadGroup group(p.groups);
  const int64 first_row = int64(task.down) * ROWS;
  const int64 at = int64(task.across) * group.count + group.index;
  const int rows = int(min(p.left.lines - first_row, int64(ROWS)));
  const Element* column = task.right + min(at, p.right.lines - 1) * p.right.line_step;
  const int64 end = at < p.right.lines ? task.end : 0, step = 4 * group.size;
  Sum sums[ROWS] = {};
#pragma unroll 1
  for (int64 first = task.begin + 4 * group.rank; first < end; first += FOURS * step) {
    Pack<Element, 4> b[FOURS];
#pragma unroll
    for (int n = 0; n < FOURS; ++n) b[n] = four_terms(column, p.right, first + n * step, end);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      if (row >= rows) break;
      const Element* line = task.left + (first_row + row) * p.left.line_step;
#pragma unroll
      for (int n = 0; n < FOURS; ++n) {
        const Pack<Element, 4> a = four_terms(line, p.left, first + n * step, end);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[row] += widened(a.at[i]) * widened(b[n].at[i]);
      }
    }
  }
  // Each turn moves the sums up by one, as registers cannot be indexed.
#pragma unroll 1
  for (int64 row = first_row; row < first_row + rows; ++row) {
    const Sum sum = group.sum(sums[0]);
    if (group.rank == 0 && at < p.right.lines) {
      const int64 index = task.first_output() + row * p.out_steps[0] + at * p.out_steps[1];
      task.store(index, sum + task.initial_sum(row * p.bias_steps[0] + at * p.bias_steps[1]));
    }
#pragma unroll
    for (int below = 1; below < ROWS; ++below) sums[below - 1] = sums[below];
  }
}

// BLOCKS must fit a multiprocessor together, which bounds the registers of each thread.
#define PRODUCT_KERNEL(NAME, BLOCKS, ...)                                        \
  extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, BLOCKS)            \
  NAME(Element* out, Sum* partials, const Element* left, const Element* right,   \
       const Element* bias, const __grid_constant__ Product product) {           \
    __VA_ARGS__(Task(out, partials, left, right, bias, product));                \
  }

#if HAS_FAST_VARIANTS
PRODUCT_KERNEL(tiles_128, 2, tiles<128, 8>)
#endif
PRODUCT_KERNEL(tiles_64, 2, tiles<64, 4>)
PRODUCT_KERNEL(few_rows, 2, dots)
