// Reading and writing tensors whose dtype is a kernel argument, so that one program serves several
// dtypes. Element is int64, uint64, float32 or float64, and holds all their values exactly.
#pragma once
#include "types.cuh"

template <class T> struct Tag { using Type = T; };

template <class Action>
__device__ inline void with_type(int64 dtype, Action action) {
  switch (int(dtype)) {
    case BOOL: return action(Tag<bool>());
    case INT8: return action(Tag<int8>());
    case INT16: return action(Tag<int16>());
    case INT32: return action(Tag<int32>());
    case INT64: return action(Tag<int64>());
    case UINT8: return action(Tag<uint8>());
    case UINT16: return action(Tag<uint16>());
    case UINT32: return action(Tag<uint32>());
    case UINT64: return action(Tag<uint64>());
    case FLOAT16: return action(Tag<float16>());
    case BFLOAT16: return action(Tag<bfloat16>());
    case FLOAT32: return action(Tag<float32>());
    case FLOAT64: return action(Tag<float64>());
  }
}

// Whether this program serves T. It mirrors COMPUTE_DTYPES in dtypes.py, but every one takes bool.
template <class T>
constexpr bool FITS_ELEMENT = SAME<T, bool>                         ? true
                              : SAME<T, uint64> || SAME<T, float64> ? SAME<Element, T>
                              : IS_FLOAT<T>                         ? SAME<Element, float32>
                                                                    : SAME<Element, int64>;

// Calls `action` with `data` as a pointer to its own type.
template <class Action>
__device__ inline void read_as(int64 dtype, const void* data, Action action) {
  with_type(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (FITS_ELEMENT<T>) action(static_cast<const T*>(data));
  });
}

// Calls `action` with `data` as a pointer to its own type, and with a conversion to that type.
template <class Action>
__device__ inline void write_as(int64 dtype, void* data, Action action) {
  with_type(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (FITS_ELEMENT<T>) {
      action(static_cast<T*>(data), [](Element value) { return converted<T>(value); });
    }
  });
}

__device__ inline void store_as(int64 dtype, void* data, int64 offset, Element value) {
  write_as(dtype, data, [&](auto* to, auto narrowed) { to[offset] = narrowed(value); });
}
