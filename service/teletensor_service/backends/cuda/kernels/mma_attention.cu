// Attention on tensor cores, as in FlashAttention-2. A warp keeps its queries, their scores and
// their sums in registers, and the block brings tiles of keys and values through shared memory.
//
// mma_pack.cu has made the keys [sample][chunk of the width][key], and the values
// [sample][chunk of keys][column], padded with zeros to WIDTH and to whole tiles. blockIdx.y picks
// a range of the keys. If there are several, attention.cu's `merge_ranges` joins them.
//
// The program defines KERNEL, the EPILOGUE macros, the type of the Mask (void for none), WIDTH, the
// KEYS in a tile, the WARPS in a block, the ROW_TILES of 16 queries that each warp takes, and the
// BLOCKS that must fit a multiprocessor together.
#include "mma.cuh"
#include "mma_epilogue.cuh"
#include "walk.cuh"

constexpr int THREADS = WARPS * WARP, OWN_QUERIES = 16 * ROW_TILES, OWN_ROWS = 2 * ROW_TILES;
constexpr int WIDTH_STEPS = WIDTH / CHUNK_TERMS / 2, KEY_STEPS = KEYS / CHUNK_TERMS / 2;
constexpr int TILE = KEYS * WIDTH / CHUNK_TERMS;
constexpr bool HAS_MASK = !SAME<Mask, void>;
constexpr float LOG2_E = 1.4426950408889634f;

struct Attention {
  // The views are the query, the packed keys and values, which share their strides, and the mask.
  Walk<3> samples;
  Divisor down;
  uint64 queries, keys, padded_keys, width, columns, is_causal, ranges, range_keys;
  int64 query_step, term_step, mask_query_step, mask_key_step;
};

// In a thread's [tile][eight columns][4] sums, its row r has these two of each eight columns.
template <int EIGHTS>
__device__ inline float& entry(float (&sums)[ROW_TILES][EIGHTS][4], int r, int n) {
  return sums[r / 2][n / 2][r % 2 * 2 + n % 2];
}

// The scores become the next product's left fragments without changing lanes. A TF32 fragment
// gives lane t the terms t and t + 4, so these keys must be columns 2t and 2t + 1 of the scores.
__device__ inline uint32 key_of_column(uint32 column) {
  return IS_TF32 ? column / 2 + column % 2 * 4 : column;
}

__device__ inline void as_left_fragment(Fragment& to, const float (*scores)[4], int step) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* pair = scores[IS_TF32 ? step : 2 * step + i / 2] + i % 2 * 2;
    to[i] = IS_TF32 ? rounded_word(pair[i / 2], 0) : rounded_word(pair[0], pair[1]);
  }
}

// Four neighbouring lanes share each query.
template <class Combine>
__device__ inline float across_keys(float own, Combine combine) {
  own = combine(own, __shfl_xor_sync(~0u, own, 1));
  return combine(own, __shfl_xor_sync(~0u, own, 2));
}

// A score, scaled if there is a mask. Only a template can leave out the reads of a void mask.
template <class T>
__device__ inline float masked(float product, float scale, const T* mask, int64 offset) {
  if constexpr (SAME<T, void>) return product;
  else if constexpr (SAME<T, bool>) return mask[offset] ? product * scale : -infinity();
  else return fmaf(product, scale, widened(mask[offset]));
}

template <class T>
__device__ inline void store_pair(T* to, T first, T second) {
  *reinterpret_cast<Pack<T, 2>*>(to) = {first, second};
}

// `scale` is positive.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
KERNEL(Element* out, float* partials, const Element* query, const Chunk* keys, const Chunk* values,
       const Mask* mask EPILOGUE_POINTERS, const __grid_constant__ Attention p,
       float64 wide_scale EPILOGUE_VALUES) {
  // A stage is a tile of keys, and then one of values.
  __shared__ Chunk stages[2][2 * TILE];
  uint32 sample = blockIdx.x;
  // Causal blocks with later queries take longer, so they start first.
  const uint32 down = uint32(p.down.value) - 1 - split_off(sample, p.down);
  const Place<3> start = locate<1>(p.samples, sample);
  const uint32 lane = lane_number(), last_query = uint32(p.queries) - 1;
  const uint32 first_query = (down * WARPS + warp_number()) * OWN_QUERIES;
  const auto own_query = [&](int r) { return first_query + 8 * r + lane / 4; };
  const uint32 begin = blockIdx.y * uint32(p.range_keys);
  uint32 end = min(begin + uint32(p.range_keys), uint32(p.keys));
  if (p.is_causal) end = min(end, (down + 1) * WARPS * OWN_QUERIES);

  const auto fetch = [&](Chunk* stage, uint32 first) {
    const uint32 packed = start.offset[1];
    const Chunk* first_key = keys + (packed + first);
    const Chunk* own_value = values + (packed + first / CHUNK_TERMS * WIDTH + threadIdx.x);
#pragma unroll
    for (uint32 i = 0; i < TILE; i += THREADS) {
      const uint32 n = i + threadIdx.x;
      if (i + THREADS > TILE && n >= TILE) break;
      start_copy<false>(stage + n, first_key + (n / KEYS * uint32(p.padded_keys) + n % KEYS));
      start_copy<false>(stage + TILE + n, own_value + i);
    }
    commit_copies();
  };
  if (begin < end) fetch(stages[0], begin);

  // Queries past the end repeat the last, and are never stored.
  Fragment queries[ROW_TILES][WIDTH_STEPS];
#pragma unroll
  for (int r = 0; r < OWN_ROWS; ++r) {
    const Element* row = query + start.offset[0] + min(own_query(r), last_query) * p.query_step;
#pragma unroll
    for (int chunk = 0; chunk < 2 * WIDTH_STEPS; ++chunk) {
      queries[r / 2][chunk / 2][chunk % 2 * 2 + r % 2] = operand_word([&](int in_word) {
        const uint32 term = chunk * CHUNK_TERMS + lane % 4 * WORD_TERMS + in_word;
        return term < uint32(p.width) ? row[term * p.term_step] : Element{};
      });
    }
  }

  // Without a mask, the scores stay unscaled until they are exponents.
  const float scale = wide_scale, to_exponent = HAS_MASK ? LOG2_E : scale * LOG2_E;
  const uint32 key_place = right_place<KEYS>(key_of_column(lane % 8));
  const uint32 value_place = TILE + right_place<WIDTH>();
  float sums[ROW_TILES][WIDTH / 8][4] = {}, peaks[OWN_ROWS], totals[OWN_ROWS] = {};
#pragma unroll
  for (int r = 0; r < OWN_ROWS; ++r) peaks[r] = -infinity();

#pragma unroll 1
  for (uint32 first = begin, turn = 0; first < end; first += KEYS, turn ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (first + KEYS < end) fetch(stages[turn ^ 1], first + KEYS);
    const Chunk* stage = stages[turn];

    float scores[ROW_TILES][KEYS / 8][4] = {};
#pragma unroll
    for (int step = 0; step < WIDTH_STEPS; ++step) {
#pragma unroll
      for (int j = 0; j < KEYS / 8; j += 2) {
        Fragment right;
        load_matrices(right, stage + key_place + 2 * step * KEYS + 8 * j);
#pragma unroll
        for (int i = 0; i < ROW_TILES; ++i) {
          multiply(scores[i][j], scores[i][j + 1], queries[i][step], right);
        }
      }
    }

    const uint32 first_own_key = first + key_of_column(lane % 4 * 2);
    const auto each_score = [&](auto change) {
#pragma unroll
      for (int r = 0; r < OWN_ROWS; ++r) {
        const uint32 row = min(own_query(r), last_query);
#pragma unroll
        for (int n = 0; n < KEYS / 4; ++n) {
          change(entry(scores, r, n), row, first_own_key + n / 2 * 8 + key_of_column(n % 2));
        }
      }
    };
    const auto with_mask = [&](float score, uint32 row, int64 column) {
      return masked(score, scale, mask, start.offset[2] + row * p.mask_query_step + column);
    };
    const bool is_whole = first + KEYS <= end && !(p.is_causal && first + KEYS > first_query + 1);
    if (is_whole && (!HAS_MASK || p.mask_key_step == 1)) {
      each_score([&](float& score, uint32 row, uint32 key) {
        score = with_mask(score, row, int64(first_own_key) + int32(key - first_own_key));
      });
    } else {
      each_score([&](float& score, uint32 row, uint32 key) {
        const bool is_seen = key < (p.is_causal ? min(end, row + 1) : end);
        score = is_seen ? with_mask(score, row, key * p.mask_key_step) : -infinity();
      });
    }

#pragma unroll
    for (int r = 0; r < OWN_ROWS; ++r) {
      float peak = peaks[r];
#pragma unroll
      for (int n = 0; n < KEYS / 4; ++n) peak = fmax(peak, entry(scores, r, n));
      peak = across_keys(peak, [](float a, float b) { return fmax(a, b); });
      // While all the scores are masked, subtracting their greatest would give NaN.
      const float shift = peak == -infinity() ? 0 : peak;
      const float rescale = fast_exp2((peaks[r] - shift) * to_exponent);
      float added = 0;
#pragma unroll
      for (int n = 0; n < KEYS / 4; ++n) {
        added += entry(scores, r, n) = fast_exp2((entry(scores, r, n) - shift) * to_exponent);
      }
#pragma unroll
      for (int n = 0; n < WIDTH / 4; ++n) entry(sums, r, n) *= rescale;
      peaks[r] = peak, totals[r] = fmaf(totals[r], rescale, added);
    }

#pragma unroll
    for (int step = 0; step < KEY_STEPS; ++step) {
      Fragment weights[ROW_TILES];
#pragma unroll
      for (int i = 0; i < ROW_TILES; ++i) as_left_fragment(weights[i], scores[i], step);
#pragma unroll
      for (int j = 0; j < WIDTH / 8; j += 2) {
        Fragment right;
        load_matrices(right, stage + value_place + 2 * step * WIDTH + 8 * j);
#pragma unroll
        for (int i = 0; i < ROW_TILES; ++i) multiply(sums[i][j], sums[i][j + 1], weights[i], right);
      }
    }
  }

  // The number of columns is even, so a lane's two are stored together.
  const auto epilogue = EPILOGUE;
  const uint32 columns = p.columns;
#pragma unroll
  for (int r = 0; r < OWN_ROWS; ++r) {
    const float total = across_keys(totals[r], [](float a, float b) { return a + b; });
    if (own_query(r) > last_query) continue;
    const uint64 line = sample * p.queries + own_query(r);
    // A query that sees no key gives zeros.
    const float share = total == 0 ? 0 : 1 / total;
    float* part = partials ? partials + (line * p.ranges + blockIdx.y) * (columns + 2) : nullptr;
    if (part && lane % 4 == 0) {
      part[columns] = HAS_MASK ? peaks[r] : peaks[r] * scale, part[columns + 1] = total;
    }
#pragma unroll
    for (int n = 0; n < WIDTH / 4; n += 2) {
      const uint32 column = 4 * n + lane % 4 * 2;
      if (column >= columns) break;
      const auto result = [&](int i) {
        const float average = total == 0 ? 0 : entry(sums, r, n + i) * share;
        return epilogue(converted<Element>(average), Output{sample, own_query(r), column + i});
      };
      if (part) store_pair(part + column, entry(sums, r, n), entry(sums, r, n + 1));
      else store_pair(out + line * columns + column, result(0), result(1));
    }
  }
}
