// Scatters that join each element to its target. Element is float32, float64, int64 or uint64.
#include "indices.cuh"
#include "walk.cuh"

// As `Reduction` in selections.py.
enum Reduction { SUM = 1, PROD, AMAX, AMIN };
struct Joining { int64 reduction; };

// Sets *target to join(*target) by compare-and-swap, which is slow where threads collide.
template <class Join>
__device__ inline void update(Element* target, Join join) {
  using Bits = Conditional<sizeof(Element) == 4, uint32, uint64>;
  union Word { Bits bits; Element value; };
  Bits* bits = reinterpret_cast<Bits*>(target);
  Word before, after;
  for (Bits seen = *static_cast<volatile Bits*>(bits);;) {
    before.bits = seen;
    after.value = join(before.value);
    if (after.bits == before.bits) return;
    if ((seen = atomicCAS(bits, before.bits, after.bits)) == before.bits) return;
  }
}

// The float32 atomicAdd flushes subnormal operands and results to zero. That cannot show with a
// value of 2^-100 or more: a subnormal is lost in rounding, and cancelling leaves 0 or a normal
// number.
template <class T>
__device__ inline void add_to(T* sum, T value) {
  if constexpr (SAME<T, float32>) {
    if (!(fabs(value) >= 0x1p-100f)) return update(sum, [=](T old) { return old + value; });
  }
  atomicAdd(reinterpret_cast<Wrapping<T>*>(sum), Wrapping<T>(value));
}

// The views are those of `scatter` in indexing.cu.
extern "C" __global__ void __launch_bounds__(WALK_THREADS)
reduce(Element* table, const Element* source, const void* indices, uint64* error_slot,
       const __grid_constant__ Walk<4> walk, const Lookup lookup, const Joining joining) {
#pragma unroll 1
  for (int item = 0; item < UNITS_PER_THREAD<1>; ++item) {
    const Place<4> at = own_place<1>(walk, item);
    if (!at.lanes) return;
    const uint64 row = index_at(indices, at.offset[2], lookup.index_dtype);
    if (row >= lookup.rows) report_bad_index(error_slot, at.offset[3], row);
    if (row >= lookup.rows || !lookup.has_result) continue;
    Element* target = table + (int64(row) * lookup.row_step + at.offset[1]);
    const Element value = source[at.offset[0]];
    if (joining.reduction == SUM) {
      add_to(target, value);
    } else if (joining.reduction == PROD) {
      using Factor = Wrapping<Element>;
      update(target, [=](Element old) { return Element(Factor(old) * Factor(value)); });
    } else {
      const bool is_max = joining.reduction == AMAX;
      update(target, [=](Element old) {
        return (is_max ? value > old : value < old) || value != value ? value : old;
      });
    }
  }
}
