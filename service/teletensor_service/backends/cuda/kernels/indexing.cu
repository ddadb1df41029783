// Lookups, and scatters that assign. Element is an unsigned integer, so that every bit is kept.
#include "indices.cuh"
#include "walk.cuh"

// The views are the result, a row of the table, the indices, and their row-major positions. The
// rows lie along whichever dimension is indexed. A bad index's row is filled with zeros.
template <int LANES>
__device__ void gather(Element* out, const Element* table, const void* indices,
                       uint64* error_slot, const Walk<4>& walk, const Lookup& lookup) {
  constexpr int ITEMS = UNITS_PER_THREAD<LANES>;
  Place<4> places[ITEMS];
  uint64 rows[ITEMS];
  Pack<Element, LANES> packs[ITEMS] = {};
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    places[item] = own_place<LANES>(walk, item);
    const Place<4>& at = places[item];
    rows[item] = at.lanes ? index_at(indices, at.offset[2], lookup.index_dtype) : 0;
  }
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const Place<4>& at = places[item];
    if (at.lanes && rows[item] >= lookup.rows) {
      report_bad_index(error_slot, at.offset[3], rows[item]);
    } else if (lookup.has_result) {
      const Element* from = table + (int64(rows[item]) * lookup.row_step + at.offset[1]);
      packs[item] = load_unit<LANES>(from, walk.dims[0].step[1], at.lanes);
    }
  }
  if (!lookup.has_result) return;
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    store_unit(out + places[item].offset[0], packs[item], places[item].lanes);
  }
}

WALK_KERNELS(gather, 16 / sizeof(Element),
             (Element* out, const Element* table, const void* indices, uint64* error_slot,
              const __grid_constant__ Walk<4> walk, const Lookup lookup),
             out, table, indices, error_slot, walk, lookup)

// The reverse of `gather`, with the source as the first view. A bad index's row is left out.
template <int LANES>
__device__ void scatter(Element* table, const Element* source, const void* indices,
                        uint64* error_slot, const Walk<4>& walk, const Lookup& lookup) {
#pragma unroll
  for (int item = 0; item < UNITS_PER_THREAD<LANES>; ++item) {
    const Place<4> at = own_place<LANES>(walk, item);
    if (!at.lanes) continue;
    const uint64 row = index_at(indices, at.offset[2], lookup.index_dtype);
    if (row >= lookup.rows) {
      report_bad_index(error_slot, at.offset[3], row);
    } else if (lookup.has_result) {
      const auto pack = load_unit<LANES>(source + at.offset[0], walk.dims[0].step[0], at.lanes);
      store_unit(table + (int64(row) * lookup.row_step + at.offset[1]), pack, at.lanes);
    }
  }
}

WALK_KERNELS(scatter, 16 / sizeof(Element),
             (Element* table, const Element* source, const void* indices, uint64* error_slot,
              const __grid_constant__ Walk<4> walk, const Lookup lookup),
             table, source, indices, error_slot, walk, lookup)
