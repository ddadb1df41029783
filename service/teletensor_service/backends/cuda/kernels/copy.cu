// Strided copy. Element is an unsigned integer, so that every bit is kept.
#include "walk.cuh"

template <int LANES>
__device__ void copy(Element* target, const Element* source, const Walk<2>& walk) {
  fill<LANES>(
      target, walk,
      [&](const Place<2>& at) {
        return load_unit<LANES>(source + at.offset[1], walk.dims[0].step[1], at.lanes);
      },
      [](const Pack<Element, LANES>& pack) { return pack; });
}

WALK_KERNELS(copy, 16 / sizeof(Element),
             (Element* target, const Element* source, const __grid_constant__ Walk<2> walk),
             target, source, walk)

constexpr int TILE = 64;
constexpr int TILE_THREADS = 256;
constexpr int ROWS_AT_ONCE = TILE_THREADS / TILE;

// The two dimensions of a transpose. The target is the most compact across, and the source down.
struct Plane {
  struct { int64 size, target_step, source_step; } across, down;
};

// A block moves one tile through shared memory, so that both its loads and its stores coalesce.
// The walk is over tiles. Its last two views give a tile's position across and down.
extern "C" __global__ void __launch_bounds__(TILE_THREADS)
transpose(Element* target, const Element* source, const __grid_constant__ Walk<4> tiles,
          const Plane plane) {
  // The padding puts the elements of a column in different banks.
  __shared__ Element tile[TILE][TILE + (sizeof(Element) < 4 ? 4 / sizeof(Element) : 1)];
  const Place<4> corner = locate<1>(tiles, blockIdx.x);
  const int across = int(min(plane.across.size - corner.offset[2], int64(TILE)));
  const int down = int(min(plane.down.size - corner.offset[3], int64(TILE)));
  const int column = threadIdx.x % TILE, first_row = threadIdx.x / TILE;

  source += corner.offset[1] + column * plane.down.source_step;
  source += first_row * plane.across.source_step;
  Element loaded[TILE / ROWS_AT_ONCE];
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE) {
    const bool is_inside = column < down && first_row + row < across;
    loaded[row / ROWS_AT_ONCE] = is_inside ? source[row * plane.across.source_step] : 0;
  }
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE) {
    tile[first_row + row][column] = loaded[row / ROWS_AT_ONCE];
  }
  __syncthreads();
  target += corner.offset[0] + column * plane.across.target_step;
  target += first_row * plane.down.target_step;
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE) {
    if (column < across && first_row + row < down) {
      target[row * plane.down.target_step] = tile[column][first_row + row];
    }
  }
}
