// softmax, log_softmax and layer_norm. Element is float32 or float64. A thread group takes a
// row, and reads it three times, through the cache.
#include "row_terms.cuh"
#include "walk.cuh"

struct Rows {
  // The views are the result and the input.
  Walk<2> starts;
  GroupLayout groups;
  int64 length, out_step, input_step, out_dtype, input_dtype;
};

struct Row {
  const Rows& rows;
  const void* input;
  const ThreadGroup group;
  const Place<2> start;

  __device__ Row(const Rows& rows, const void* input)
      : rows(rows),
        input(input),
        group(rows.groups),
        start(locate<1>(rows.starts, uint64(blockIdx.x) * group.count + group.index)) {}

  template <class Visit>
  __device__ void each_batch(Visit visit) const {
    const auto offset_of = [&](int64 term) { return start.offset[1] + term * rows.input_step; };
#pragma unroll 1
    for (Terms terms(group, 0, start.lanes ? rows.length : 0); terms.has(0); terms.advance()) {
      visit(terms, terms.load(rows.input_dtype, input, offset_of));
    }
  }

  template <class Map>
  __device__ Element sum(Map map) const {
    LongSum own = 0;
    each_batch([&](const Terms& terms, const Batch& batch) { own += terms.sum(batch, map); });
    return group.sum(Element(own));
  }

  __device__ void store(void* out, const Terms& terms, const Batch& batch) const {
    write_as(rows.out_dtype, out, [&](auto* to, auto narrowed) {
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (terms.has(i)) to[start.offset[0] + terms.at(i) * rows.out_step] = narrowed(batch.at[i]);
      }
    });
  }
};

// fmax passes over NaN, which reaches the whole row through the sum.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
softmax(void* out, const void* input, const __grid_constant__ Rows rows, int64 is_log) {
  const Row row(rows, input);
  Element peak = -infinity();
  row.each_batch([&](const Terms& terms, const Batch& batch) {
#pragma unroll
    for (int i = 0; i < BATCH; ++i) peak = terms.has(i) ? fmax(peak, batch.at[i]) : peak;
  });
  peak = row.group.all_reduce(peak, [](Element a, Element b) { return fmax(a, b); });
  const Element total = row.sum([&](Element value) { return exp(value - peak); });
  const Element logarithm = log(total), inverse = 1 / total;
  row.each_batch([&](const Terms& terms, Batch batch) {
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const Element below = batch.at[i] - peak;
      batch.at[i] = is_log ? below - logarithm : exp(below) * inverse;
    }
    row.store(out, terms, batch);
  });
}

// `weight` and `bias` are row-major, or null. Far from zero, the mean's rounding error is large
// beside the deviations, so their own mean corrects it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
layer_norm(void* out, const void* input, const void* weight, const void* bias,
           const __grid_constant__ Rows rows, int64 weight_dtype, int64 bias_dtype, float64 eps) {
  const Row row(rows, input);
  const Element length = rows.length, mean = row.sum([](Element value) { return value; }) / length;
  LongSum deviations = 0, squares = 0;
  row.each_batch([&](const Terms& terms, const Batch& batch) {
    deviations += terms.sum(batch, [&](Element value) { return value - mean; });
    squares += terms.sum(batch, [&](Element value) { return (value - mean) * (value - mean); });
  });
  const Element correction = row.group.sum(Element(deviations)) / length;
  const Element variance = row.group.sum(Element(squares)) / length - correction * correction;
  const Element scale = 1 / sqrt((variance < 0 ? 0 : variance) + Element(eps));
  row.each_batch([&](const Terms& terms, Batch batch) {
    const auto in_order = [](int64 term) { return term; };
    const Batch weights = weight ? terms.load(weight_dtype, weight, in_order) : Batch{};
    const Batch biases = bias ? terms.load(bias_dtype, bias, in_order) : Batch{};
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const Element normal = (batch.at[i] - mean - correction) * scale;
      batch.at[i] = normal * (weight ? weights.at[i] : 1) + biases.at[i];
    }
    row.store(out, terms, batch);
  });
}
