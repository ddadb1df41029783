// A pass of resampling, over a row-major tensor seen as [outer, length, inner]. A thread computes
// one element of the result, and finds its weights as it goes. Element is float32 or float64.
#include "divide.cuh"

// These are as in spec/ops/resample.py.
enum Method { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, AREA, POOL };
struct Windows {
  int64 method, length, out_length, taps, stride, padding, count_include_pad, divisor;
  float64 step, centre;
};

struct Span {
  int64 first, end;
};

__device__ inline int64 within(int64 index, int64 length) {
  return index < 0 ? 0 : min(index, length - 1);
}

__device__ inline float64 place_of(int64 window, const Windows& w) {
  return min(w.step * (window + w.centre) - w.centre, w.length + 1.0);
}

// The range of the input that a window reads. Neither end ever moves back.
__device__ inline Span span_of(int64 window, const Windows& w) {
  if (w.method == POOL) {
    const int64 start = window * w.stride - w.padding;
    return {within(start, w.length), min(start + w.taps, w.length)};
  }
  if (w.method == AREA) {
    return {window * w.length / w.out_length, ((window + 1) * w.length - 1) / w.out_length + 1};
  }
  if (w.method == LINEAR || w.method == CUBIC) {
    const int64 first = int64(floor(place_of(window, w))) + 1 - w.taps / 2;
    return {within(first, w.length), within(first + w.taps - 1, w.length) + 1};
  }
  // As in PyTorch, the choice of the nearest element is rounded to float32.
  const float middle = float(window) + (w.method == NEAREST_EXACT ? 0.5f : 0.0f);
  const int64 nearest = within(int64(min(middle * float(w.step), float(w.length))), w.length);
  return {nearest, nearest + 1};
}

// The weight in a window of an element that it reads.
__device__ inline Element weight_of(int64 window, int64 element, const Windows& w) {
  if (w.method != LINEAR && w.method != CUBIC) {
    const Span span = span_of(window, w);
    const int64 padded = min(w.taps, w.length + 2 * w.padding - window * w.stride);
    return 1 / Element(w.divisor ? w.divisor : w.count_include_pad ? padded : span.end - span.first);
  }
  // PyTorch's parameter of Keys's cubic kernel.
  constexpr Element A = -0.75;
  const float64 place = place_of(window, w);
  const int64 first = int64(floor(place)) + 1 - w.taps / 2;
  Element weight = 0;
  for (int64 tap = first; tap < first + w.taps; ++tap) {
    // Taps beyond an end read the element at that end.
    if (within(tap, w.length) != element) continue;
    const Element x = fabs(place - tap);
    weight += w.method == LINEAR ? 1 - x
              : x <= 1           ? ((A + 2) * x - (A + 3)) * x * x + 1
                                 : A * (((x - 5) * x + 8) * x - 4);
  }
  return weight;
}

// The range of the windows that read an element.
__device__ inline Span readers_of(int64 element, const Windows& w) {
  int64 first = 0;
  for (int64 high = w.out_length; first < high;) {
    const int64 middle = (first + high) / 2;
    if (span_of(middle, w).end > element) high = middle;
    else first = middle + 1;
  }
  int64 end = first;
  while (end < w.out_length && span_of(end, w).first <= element) ++end;
  return {first, end};
}

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
resample(Element* out, const Element* input, const __grid_constant__ Windows w,
         const __grid_constant__ Divisor targets, const __grid_constant__ Divisor inner,
         uint64 outputs, uint64 is_transposed) {
  // A long sum is taken in parts of this many terms, which bounds its drift.
  constexpr int64 PART = 1024;
  const uint64 number = uint64(blockIdx.x) * THREADS + threadIdx.x;
  if (number >= outputs) return;
  uint64 outer = number;
  const uint64 column = split_off(outer, inner);
  const int64 target = split_off(outer, targets);
  const Span sources = is_transposed ? readers_of(target, w) : span_of(target, w);
  const uint64 line = outer * (is_transposed ? w.out_length : w.length);
  Element total = 0;
  for (int64 first = sources.first; first < sources.end; first += PART) {
    Element sum = 0;
    for (int64 source = first; source < min(first + PART, sources.end); ++source) {
      const int64 window = is_transposed ? source : target;
      const Element weight = weight_of(window, is_transposed ? target : source, w);
      sum += weight * input[(line + source) * inner.value + column];
    }
    total += sum;
  }
  out[number] = total;
}
