// Multiplying square tiles of two strided matrices through shared memory.
//
// Both factors are seen as lines, which are the left one's rows and the right one's columns, and
// the terms of a sum lie along a line.
#pragma once
#include "types.cuh"

using Sum = SumOf<Element>::Type;
// A quad is four sums, which move together.
using Quad = Pack<Sum, 4>;

struct Factor {
  int64 lines, line_step, term_step;
  // Whether a line's terms lie closer than the lines do, and whether they lie in aligned fours.
  int64 is_along_terms, is_packed;
};

// Zero stands for those beyond the first `count`. `from` is at a multiple of four in its line.
template <class T, class Count>
__device__ inline Pack<T, 4> four_terms(const T* from, const Factor& factor, Count count) {
  if (factor.is_packed && count >= 4) return *reinterpret_cast<const Pack<T, 4>*>(from);
  Pack<T, 4> terms;
#pragma unroll
  for (int i = 0; i < 4; ++i, from += factor.term_step) terms.at[i] = i < count ? *from : T{};
  return terms;
}

template <class T>
__device__ inline Pack<T, 4> four_terms(const T* line, const Factor& factor, int64 term,
                                        int64 end) {
  return four_terms(line + term * factor.term_step, factor, end - term);
}

// A tile has SIDE lines, and a thread has OWN x OWN of their sums, in quads ACROSS apart.
template <int SIDE, int OWN>
struct Tiling {
  static constexpr int ACROSS = SIDE / OWN, THREADS = ACROSS * ACROSS;
  // The block loads this many terms of every line at once, since each thread loads four.
  static constexpr int DEPTH = THREADS * 4 / SIDE;
  // A layer holds one term of every line. Its padding puts a line's terms in different banks.
  using Layer = Quad[SIDE / 4 + 1];
  using Sums = Sum[OWN][OWN];

  __device__ static int x() { return threadIdx.x % ACROSS; }
  __device__ static int y() { return threadIdx.x / ACROSS; }
  __device__ static int own_row(int i) { return (i / 4 * ACROSS + y()) * 4 + i % 4; }
  __device__ static int own_column(int j) { return (j / 4 * ACROSS + x()) * 4 + j % 4; }

  // The four terms that this thread brings into a tile.
  struct Loader {
    int line, term;

    __device__ explicit Loader(const Factor& factor)
        : line(factor.is_along_terms ? threadIdx.x / (DEPTH / 4) : threadIdx.x % SIDE),
          term(4 * (factor.is_along_terms ? threadIdx.x % (DEPTH / 4) : threadIdx.x / SIDE)) {}

    // Lines past the end repeat the last, and their sums are never stored.
    __device__ int64 offset(const Factor& factor, int64 first_line) const {
      return min(first_line + line, factor.lines - 1) * factor.line_step;
    }

    template <class T>
    __device__ void put(Layer* tile, const Pack<T, 4>& terms) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) tile[term + i][line / 4].at[line % 4] = widened(terms.at[i]);
    }
  };

  __device__ static void multiply(Sums& sums, const Layer* left, const Layer* right) {
    // With 8 x 8 sums, more terms at once would spill registers.
#pragma unroll(OWN == 8 ? 2 : 8)
    for (int term = 0; term < DEPTH; ++term) {
      Quad a[OWN / 4], b[OWN / 4];
#pragma unroll
      for (int i = 0; i < OWN / 4; ++i) {
        a[i] = left[term][i * ACROSS + y()];
        b[i] = right[term][i * ACROSS + x()];
      }
#pragma unroll
      for (int i = 0; i < OWN; ++i) {
#pragma unroll
        for (int j = 0; j < OWN; ++j) sums[i][j] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
      }
    }
  }
};
