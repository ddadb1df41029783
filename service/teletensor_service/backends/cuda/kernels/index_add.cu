// sums[:, ids[i]] += source[:, i]. Element is float32, float64 or uint64.
#include "divide.cuh"
#include "ids.cuh"

constexpr int THREADS = 256;

struct Rows {
  // With no element to add, `inner` is 1 and there is a thread for each id, to check it.
  Divisor inner, added;
  uint64 threads, size;
  int64 has_elements, id_step, ids_dtype;
};

template <class T> __device__ inline void add_to(T* sum, T value) { atomicAdd(sum, value); }

// The float32 atomicAdd flushes subnormal operands and results to zero. That cannot show with a
// value of 2^-100 or more: a subnormal is lost in rounding, and cancelling leaves 0 or a normal
// number. A smaller value is added by compare-and-swap, which is slower when threads collide.
__device__ inline void add_to(float* sum, float value) {
  if (fabs(value) >= 0x1p-100f) {
    atomicAdd(sum, value);
    return;
  }
  unsigned* bits = reinterpret_cast<unsigned*>(sum);
  for (unsigned seen = *static_cast<volatile unsigned*>(bits);;) {
    const unsigned before = seen, after = __float_as_uint(__uint_as_float(before) + value);
    if (after == before || (seen = atomicCAS(bits, before, after)) == before) return;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
add_rows(Element* sums, const Element* source, const void* ids, uint64* fault, const Rows rows) {
  const uint64 index = uint64(blockIdx.x) * THREADS + threadIdx.x;
  if (index >= rows.threads) return;
  uint64 outer = index;
  const uint64 column = split_off(outer, rows.inner), number = split_off(outer, rows.added);
  const uint64 id = id_at(ids, int64(number) * rows.id_step, rows.ids_dtype);
  if (id >= rows.size) {
    report(fault, number, id);
  } else if (rows.has_elements) {
    add_to(sums + (outer * rows.size + id) * rows.inner.value + column, source[index]);
  }
}
