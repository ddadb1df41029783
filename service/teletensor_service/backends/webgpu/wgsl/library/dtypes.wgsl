// Between an element's bits and its value. `decode` ignores the bits above the element's own, and
// `encode` leaves them 0.

// Mesa 22.3 wrongly compares a constant with an integer that it sees being widened.
fn widened(value: i32) -> i64 { return i64(value) + bitcast<i64>(u64(p.zero)); }

fn decode_bool(bits: u32) -> i32 { return i32((bits & 0xFFu) != 0u); }
fn encode_bool(value: i32) -> u32 { return u32(value != 0); }
fn decode_int8(bits: u32) -> i32 { return bitcast<i32>(bits << 24u) >> 24u; }
fn encode_int8(value: i32) -> u32 { return bitcast<u32>(value) & 0xFFu; }
fn decode_uint8(bits: u32) -> i32 { return i32(bits & 0xFFu); }
fn encode_uint8(value: i32) -> u32 { return encode_int8(value); }
fn decode_int16(bits: u32) -> i32 { return bitcast<i32>(bits << 16u) >> 16u; }
fn encode_int16(value: i32) -> u32 { return bitcast<u32>(value) & 0xFFFFu; }
fn decode_uint16(bits: u32) -> i32 { return i32(bits & 0xFFFFu); }
fn encode_uint16(value: i32) -> u32 { return encode_int16(value); }
fn decode_int32(bits: u32) -> i32 { return bitcast<i32>(bits); }
fn encode_int32(value: i32) -> u32 { return bitcast<u32>(value); }
fn decode_uint32(bits: u32) -> i64 { return bitcast<i64>(u64(bits) + u64(p.zero)); }
fn encode_uint32(value: i64) -> u32 { return u32(bitcast<u64>(value)); }
fn decode_float32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn encode_float32(value: f32) -> u32 { return bitcast<u32>(value); }
fn decode_bfloat16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn encode_bfloat16(value: f32) -> u32 {
  return select(shifted_to_even(bits_of(value), 16u), 0x7FC0u, is_nan(value));
}

// WGSL's own conversions leave rounding, overflow and subnormal numbers to the driver.
fn decode_float16(bits: u32) -> f32 {
  let magnitude = bits & 0x7FFFu;
  let rebased = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7C00u);
  let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
  return bitcast<f32>(select(rebased, subnormal, magnitude < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn encode_float16(value: f32) -> u32 {
  let magnitude = magnitude_bits(value);
  var half = min(shifted_to_even(magnitude - 0x38000000u, 13u), 0x7C00u);
  if magnitude < 0x38800000u {
    half = shifted_to_even(significand(magnitude), min(126u - (magnitude >> 23u), 31u));
  }
  return select(half, 0x7E00u, is_nan(value)) | (sign_bit(value) >> 16u);
}

// `bits >> count`, rounded to the nearest, and ties to even.
fn shifted_to_even(bits: u32, count: u32) -> u32 {
  return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

fn unsigned_from_float(value: f32) -> u64 {
  return select(bitcast<u64>(i64(value)), u64(value), value > 0.0);
}
