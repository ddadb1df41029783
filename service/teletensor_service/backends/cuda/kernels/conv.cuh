// What conv1d's algorithms share.
//
// An output is a sum of terms. blockIdx.y picks a range of them (split-K). If there are several,
// each is summed into a slice of `partials`, and `sum_partials` adds the slices up.
//
// Index is uint32 where the host has checked that every count and offset fits 31 bits, and else
// uint64. It wraps, so a place in the left padding compares as beyond the input.
#pragma once
#include "divide.cuh"

using Sum = SumOf<Element>::Type;
using Quad = Pack<Sum, 4>;

struct Conv {
  // Channels are counted in one group.
  Divisor groups, out_channels, out_length, taps, stride;
  uint64 batch, in_channels, length, dilation, left;
  // The input's strides, and the bias's.
  int64 sample_step, channel_step, element_step, bias_step;
};

// How an algorithm's work is shared out. Each algorithm's header defines `across` and `down`.
struct Grid {
  Divisor across, down;
  uint64 lane_bits, terms, range_terms;
};

// What one block computes.
struct Task {
  Element* out;
  Sum* partials;
  const Element* input;
  // The kernel is row-major.
  const Element* kernel;
  const Element* bias;
  const Conv& conv;
  const Grid& grid;
  // The first term of this launch. Every launch but the first adds to `partials`.
  uint64 launch_term;

  __device__ uint64 first_term() const {
    return min(launch_term + blockIdx.y * grid.range_terms, grid.terms);
  }
  __device__ uint64 end_term() const { return min(first_term() + grid.range_terms, grid.terms); }
  __device__ uint64 channels() const { return conv.groups.value * conv.out_channels.value; }

  // The first range's sums start from the bias.
  __device__ Sum initial_sum(uint64 channel) const {
    return bias && first_term() == 0 ? Sum(widened(bias[int64(channel) * conv.bias_step])) : Sum(0);
  }

  // Calls `action(write)`, where `write(index, sum)` delivers an element of the row-major result.
  template <class Action>
  __device__ void store(Action action) const {
    if (!partials) {
      action([&](uint64 index, Sum sum) { out[index] = converted<Element>(sum); });
      return;
    }
    Sum* slice = partials + blockIdx.y * conv.batch * channels() * conv.out_length.value;
    action([&](uint64 index, Sum sum) { slice[index] = launch_term ? slice[index] + sum : sum; });
  }
};

__device__ inline int32 as_signed(uint32 offset) { return int32(offset); }
__device__ inline int64 as_signed(uint64 offset) { return int64(offset); }
