// Attention, with FlashAttention's online softmax. Element is float32 or float64.
//
// A block takes some queries, SIDE columns of the value, and the range of keys that blockIdx.y
// picks. It passes over the keys a tile at a time, and keeps for each query the greatest score so
// far, and sums that are scaled to it. If there are several ranges, `merge_ranges` joins them.
#include "runtime_dtype.cuh"
#include "thread_groups.cuh"
#include "tiles.cuh"
#include "walk.cuh"

// A larger tile of float64 would not fit shared memory.
constexpr int SIDE = sizeof(Element) == 4 ? 64 : 32;
using T = Tiling<SIDE, 4>;
constexpr int TILE_THREADS = T::THREADS;

struct Attention {
  // The views are the query, the key, the value and the mask.
  Walk<4> samples;
  // The value's lines are its columns, and its terms are the keys.
  Factor query, key, value;
  int64 mask_query_step, mask_key_step, width, is_causal, ranges, range_keys, dtype, mask_dtype;
  // The number of blocks down and across one sample's result.
  Divisor down, across;
};

// What to subtract from the scores. While all are masked, their greatest would give NaN.
__device__ inline Element shift_for(Element peak) { return peak == -infinity() ? 0 : peak; }

// A query that sees no key gives zeros.
__device__ inline Element average(Element sum, Element total) {
  return total == 0 ? 0 : sum / total;
}

// What one block computes.
struct Task {
  void* out;
  // For each query and range: a sum for each column, then the greatest score and the total weight.
  Element* partials;
  const void *query, *key, *value, *mask;
  const Attention& plan;
  Element scale;
  uint32 down, across, sample;
  Place<4> start;

  __device__ void find_place() {
    sample = blockIdx.x;
    across = split_off(sample, plan.across);
    down = split_off(sample, plan.down);
    start = locate<1>(plan.samples, sample);
  }
  __device__ int64 first_key() const { return blockIdx.y * plan.range_keys; }
  __device__ int64 end_key(int64 last_query) const {
    const int64 end = min(first_key() + plan.range_keys, plan.key.lines);
    return plan.is_causal ? min(end, last_query + 1) : end;
  }

  __device__ Quad four(const void* data, int64 line, const Factor& factor, int64 term,
                       int64 end) const {
    Quad quad = {};
    read_as(plan.dtype, data, [&](auto* from) {
      const auto terms = four_terms(from + line, factor, term, end);
#pragma unroll
      for (int i = 0; i < 4; ++i) quad.at[i] = widened(terms.at[i]);
    });
    return quad;
  }

  // Turns the products of ROWS queries and COLUMNS keys, from `row` and `column` on, into scores.
  template <int ROWS, int COLUMNS>
  __device__ void score(Element (&scores)[ROWS][COLUMNS], int64 row, int64 column) const {
    const auto each = [&](auto change) {
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) change(scores[i][j], row + i, column + j);
      }
    };
    const auto is_seen = [&](int64 q, int64 k) {
      return q < plan.query.lines && k < plan.key.lines && (!plan.is_causal || k <= q);
    };
    each([&](Element& s, int64 q, int64 k) { s = is_seen(q, k) ? s * scale : -infinity(); });
    if (!mask) return;
    with_type(plan.mask_dtype, [&](auto tag) {
      using Mask = typename decltype(tag)::Type;
      if constexpr (FITS_ELEMENT<Mask> || SAME<Mask, float32>) {
        each([&](Element& s, int64 q, int64 k) {
          q = min(q, plan.query.lines - 1), k = min(k, plan.key.lines - 1);
          const int64 at = start.offset[3] + q * plan.mask_query_step + k * plan.mask_key_step;
          const Mask entry = static_cast<const Mask*>(mask)[at];
          if constexpr (SAME<Mask, bool>) s = entry ? s : -infinity();
          else s += widened(entry);
        });
      }
    });
  }

  __device__ void store(int64 row, int64 column, Element sum, Element peak, Element total) const {
    const int64 columns = plan.value.lines, line = sample * plan.query.lines + row;
    if (row >= plan.query.lines || column >= columns) return;
    if (!partials) return store_as(plan.dtype, out, line * columns + column, average(sum, total));
    Element* part = partials + (line * plan.ranges + blockIdx.y) * (columns + 2);
    part[column] = sum;
    if (column == 0) part[columns] = peak, part[columns + 1] = total;
  }
};

// Combines a value for each of a thread's four queries with those of the threads that share them.
// The caller puts a barrier between two calls.
template <class Combine>
__device__ inline Quad across_keys(Quad own, Combine combine) {
  __shared__ Quad slots[T::ACROSS][T::ACROSS + 1];
  slots[T::x()][T::y()] = own;
  __syncthreads();
  own = slots[0][T::y()];
#pragma unroll 3
  for (int x = 1; x < T::ACROSS; ++x) {
    const Quad other = slots[x][T::y()];
#pragma unroll
    for (int i = 0; i < 4; ++i) own.at[i] = combine(own.at[i], other.at[i]);
  }
  return own;
}

// `put` refills the tiles, once every thread has done with them.
template <class Put>
__device__ inline void refill(Put put) {
  __syncthreads();
  put();
  __syncthreads();
}

// A block takes SIDE queries. Both products are tiled, and the weights stay in shared memory.
__device__ inline void many_queries(const Task& task) {
  __shared__ T::Layer lefts[T::DEPTH], rights[T::DEPTH], weights[SIDE];
  const Attention& p = task.plan;
  const T::Loader of_query(p.query), of_key(p.key), of_value(p.value);
  const int64 first_row = int64(task.down) * SIDE, first_column = int64(task.across) * SIDE;
  const int64 query_line = task.start.offset[0] + of_query.offset(p.query, first_row);
  const int64 value_line = task.start.offset[2] + of_value.offset(p.value, first_column);
  const int64 end = task.end_key(first_row + SIDE - 1);
  T::Sums sums = {};
  Quad peaks = repeated<4>(Element(-infinity())), totals = {};
#pragma unroll 1
  for (int64 first = task.first_key(); first < end; first += SIDE) {
    const int64 key_line = task.start.offset[1] + of_key.offset(p.key, first);
    T::Sums scores = {};
#pragma unroll 1
    for (int64 term = 0; term < p.width; term += T::DEPTH) {
      const Quad q = task.four(task.query, query_line, p.query, term + of_query.term, p.width);
      const Quad k = task.four(task.key, key_line, p.key, term + of_key.term, p.width);
      refill([&] { of_query.put(lefts, q), of_key.put(rights, k); });
      T::multiply(scores, lefts, rights);
    }
    task.score(scores, first_row + T::own_row(0), first + T::own_column(0));

    Quad highest = peaks, rescale;
#pragma unroll
    for (int n = 0; n < 16; ++n) highest.at[n / 4] = fmax(highest.at[n / 4], scores[n / 4][n % 4]);
    highest = across_keys(highest, [](Element a, Element b) { return fmax(a, b); });
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Element shift = shift_for(highest.at[i]);
      Element added = 0;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        added += weights[T::own_column(j)][T::y()].at[i] = exp(scores[i][j] - shift);
      }
      rescale.at[i] = exp(peaks.at[i] - shift);
      totals.at[i] = totals.at[i] * rescale.at[i] + added;
    }
    peaks = highest;

    // A tile has sums of its own, so that many keys add little rounding error.
    T::Sums added = {};
#pragma unroll 1
    for (int term = 0; term < SIDE && first + term < end; term += T::DEPTH) {
      const Quad v = task.four(task.value, value_line, p.value, first + term + of_value.term, end);
      refill([&] { of_value.put(rights, v); });
      T::multiply(added, weights + term, rights);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i][j] = sums[i][j] * rescale.at[i] + added[i][j];
    }
  }
  totals = across_keys(totals, [](Element a, Element b) { return a + b; });
  // Each turn moves the rows up by one, as registers cannot be indexed.
#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int64 row = first_row + T::own_row(i), column = first_column + T::own_column(j);
      task.store(row, column, sums[0][j], peaks.at[0], totals.at[0]);
    }
#pragma unroll
    for (int below = 1; below < 4; ++below) {
      peaks.at[below - 1] = peaks.at[below], totals.at[below - 1] = totals.at[below];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[below - 1][j] = sums[below][j];
    }
  }
}

// A block takes one query. A thread group scores each key of a tile, and then a group sums each
// column of the value.
__device__ inline void single_query(const Task& task) {
  constexpr int GROUP_BITS = SIDE == 64 ? 2 : 3, OWN_KEYS = SIDE >> GROUP_BITS;
  static_assert(SIDE << GROUP_BITS == BLOCK_THREADS);
  __shared__ Element scores[SIDE];
  const Attention& p = task.plan;
  const ThreadGroup of_key(GroupLayout{GROUP_BITS, true});
  const ThreadGroup of_column(GroupLayout{GROUP_BITS, false});
  const int64 row = task.down, column = int64(task.across) * SIDE + of_column.index;
  const int64 query_line = task.start.offset[0] + row * p.query.line_step, end = task.end_key(row);
  const int64 value_line =
      task.start.offset[2] + min(column, p.value.lines - 1) * p.value.line_step;
  Element sum = 0, total = 0, peak = -infinity();
#pragma unroll 1
  for (int64 first = task.first_key(); first < end; first += SIDE) {
    const int64 key = first + of_key.index;
    const int64 key_line = task.start.offset[1] + min(key, end - 1) * p.key.line_step;
    Element product = 0;
#pragma unroll 1
    for (int64 term = 4 * of_key.rank; term < p.width; term += 4 << GROUP_BITS) {
      const Quad q = task.four(task.query, query_line, p.query, term, p.width);
      const Quad k = task.four(task.key, key_line, p.key, term, p.width);
#pragma unroll
      for (int i = 0; i < 4; ++i) product += q.at[i] * k.at[i];
    }
    // Its barriers also keep the next scores from overtaking the readers of these.
    Element score[1][1] = {{of_key.sum(product)}};
    task.score(score, row, key);
    if (of_key.rank == 0) scores[of_key.index] = score[0][0];
    __syncthreads();

    Element highest = peak, added_sum = 0, added_total = 0;
#pragma unroll 8
    for (int k = 0; k < SIDE; ++k) highest = fmax(highest, scores[k]);
    const Element shift = shift_for(highest), rescale = exp(peak - shift);
#pragma unroll 1
    for (int k = of_column.rank * OWN_KEYS, stop = k + OWN_KEYS; k < stop; k += 4) {
      const Quad v = task.four(task.value, value_line, p.value, first + k, end);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Element weight = exp(scores[k + i] - shift);
        added_sum += weight * v.at[i], added_total += weight;
      }
    }
    sum = sum * rescale + added_sum, total = total * rescale + added_total, peak = highest;
  }
  sum = of_column.sum(sum), total = of_column.sum(total);
  if (of_column.rank == 0) task.store(row, column, sum, peak, total);
}

#define ATTENTION_KERNEL(NAME, THREADS, BODY)                                                    \
  extern "C" __global__ void __launch_bounds__(THREADS, 2)                                       \
  NAME(void* out, Element* partials, const void* query, const void* key, const void* value,      \
       const void* mask, const __grid_constant__ Attention plan, float64 scale) {                \
    Task task = {out, partials, query, key, value, mask, plan, Element(scale)};                  \
    task.find_place();                                                                           \
    BODY(task);                                                                                  \
  }

ATTENTION_KERNEL(query_tiles, TILE_THREADS, many_queries)
ATTENTION_KERNEL(each_query, BLOCK_THREADS, single_query)

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
merge_ranges(void* out, const Element* partials, int64 outputs, int64 columns, int64 ranges,
             int64 dtype) {
  const int64 index = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x, step = columns + 2;
  if (index >= outputs) return;
  const Element* parts = partials + index / columns * ranges * step;
  const int64 column = index % columns;
  Element peak = -infinity(), sum = 0, total = 0;
#pragma unroll 4
  for (int64 range = 0; range < ranges; ++range) peak = fmax(peak, parts[range * step + columns]);
#pragma unroll 2
  for (int64 range = 0; range < ranges; ++range) {
    const Element* part = parts + range * step;
    const Element rescale = exp(part[columns] - shift_for(peak));
    sum += rescale * part[column], total += rescale * part[columns + 1];
  }
  store_as(dtype, out, index, average(sum, total));
}
