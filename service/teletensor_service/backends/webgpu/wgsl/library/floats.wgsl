// The exact primitives of spec/expr.py for float32.
//
// WGSL lets a compiler assume that no number is NaN or infinite, and wgpu leaves Metal's fast math
// on. The hardware's sums and products still follow IEEE 754. So floats are compared and chosen by
// their bits, and pass through `p.zero`, which hides from the compiler where they came from.

fn bits_of(x: f32) -> u32 { return bitcast<u32>(x) + p.zero; }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits + p.zero); }
// No arithmetic is reordered, merged or simplified across it.
fn fenced(x: f32) -> f32 { return bitcast<f32>(bits_of(x)); }

fn magnitude_bits(x: f32) -> u32 { return bits_of(x) & 0x7FFFFFFFu; }
fn sign_bit(x: f32) -> u32 { return bits_of(x) & 0x80000000u; }
fn significand(bits: u32) -> u32 { return (bits & 0x7FFFFFu) | 0x800000u; }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7F800000u; }
fn is_infinite(x: f32) -> bool { return magnitude_bits(x) == 0x7F800000u; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7F800000u; }
fn infinity() -> f32 { return from_bits(0x7F800000u); }
fn not_a_number() -> f32 { return from_bits(0x7FC00000u); }

// An integer in the same order as the number. Both zeros give 0.
fn order_key(x: f32) -> i32 {
  let magnitude = i32(magnitude_bits(x));
  return select(magnitude, -magnitude, sign_bit(x) != 0u);
}

fn are_numbers(a: f32, b: f32) -> bool { return !(is_nan(a) | is_nan(b)); }
fn eq_f32(a: f32, b: f32) -> bool { return are_numbers(a, b) & (order_key(a) == order_key(b)); }
fn ne_f32(a: f32, b: f32) -> bool { return !eq_f32(a, b); }
fn lt_f32(a: f32, b: f32) -> bool { return are_numbers(a, b) & (order_key(a) < order_key(b)); }
fn le_f32(a: f32, b: f32) -> bool { return are_numbers(a, b) & (order_key(a) <= order_key(b)); }
// In a search for an extreme, NaN beats every number.
fn is_above_f32(a: f32, b: f32) -> bool { return !(is_nan(b) | le_f32(a, b)); }
fn is_below_f32(a: f32, b: f32) -> bool { return !(is_nan(b) | le_f32(b, a)); }

fn select_f32(condition: bool, a: f32, b: f32) -> f32 {
  return bitcast<f32>(select(bits_of(b), bits_of(a), condition));
}

fn add_f32(a: f32, b: f32) -> f32 { return fenced(a + b); }
fn sub_f32(a: f32, b: f32) -> f32 { return fenced(a - fenced(b)); }
fn mul_f32(a: f32, b: f32) -> f32 { return fenced(a * b); }
fn neg_f32(x: f32) -> f32 { return from_bits(bits_of(x) ^ 0x80000000u); }
fn abs_f32(x: f32) -> f32 { return from_bits(magnitude_bits(x)); }
fn copysign_f32(a: f32, b: f32) -> f32 { return from_bits(magnitude_bits(a) | sign_bit(b)); }
fn round_f32(x: f32) -> f32 { return rounded_as(x, round(x)); }
fn trunc_f32(x: f32) -> f32 { return rounded_as(x, trunc(x)); }
fn quotient_f32(a: f32, b: f32) -> f32 { return trunc_f32(div_f32(a, b)); }

// The hardware may take a subnormal number for zero.
fn floor_f32(x: f32) -> f32 {
  let toward_zero = trunc_f32(x);
  return select_f32(lt_f32(x, toward_zero), toward_zero - 1.0, toward_zero);
}

fn rounded_as(x: f32, whole: f32) -> f32 {
  return select_f32(magnitude_bits(x) < 0x4B000000u, copysign_f32(whole, x), x);
}

// `x * 2 ** count`, in two steps, since the power itself may be out of range.
fn scaled(x: f32, count: i32) -> f32 {
  let total = clamp(count, -252, 254);
  let first = total >> 1u;
  let part = mul_f32(x, bitcast<f32>((first + 127) << 23u));
  return mul_f32(part, bitcast<f32>((total - first + 127) << 23u));
}

// A finite number other than 0, as a significand of 24 bits and the exponent of its leading bit.
struct Parts { digits: u32, exponent: i32 }

fn parts_of(x: f32) -> Parts {
  let bits = magnitude_bits(x);
  if bits >= 0x800000u {
    return Parts(significand(bits), i32(bits >> 23u) - 127);
  }
  let shift = 23u - firstLeadingBit(bits);
  return Parts(bits << shift, -126 - i32(shift));
}

// `digits * 2 ** (exponent - 23)`, where `digits` is from 2 ** 23 to 2 ** 24.
fn from_parts(digits: u32, exponent: i32) -> f32 { return from_rounded_parts(digits, 0, exponent); }

// `left` has the sign of what rounding took off the digits, which decides a subnormal number's tie.
fn from_rounded_parts(digits: u32, left: i32, exponent: i32) -> f32 {
  if exponent < -126 {
    let finer = 4u * digits + bitcast<u32>(sign(left));
    return from_bits(shifted_to_even(finer, u32(min(-124 - exponent, 31))));
  }
  return from_bits(min((u32(min(exponent, 128) + 126) << 23u) + digits, 0x7F800000u));
}

fn is_zero_or_not_finite(x: f32) -> bool { return magnitude_bits(x) - 1u >= 0x7F7FFFFFu; }

// A GPU's quotient may be a few units off, so that 6 / 3 falls short of 2. The remainder corrects
// it. That is small, so it is exact in integers that wrap.
fn div_f32(a: f32, b: f32) -> f32 {
  let sign = sign_bit(a) ^ sign_bit(b);
  if is_zero_or_not_finite(a) | is_zero_or_not_finite(b) {
    let is_undefined = !are_numbers(a, b) | (magnitude_bits(a) == magnitude_bits(b));
    let limit = select(0u, 0x7F800000u, magnitude_bits(a) > magnitude_bits(b));
    return from_bits(select(limit | sign, 0x7FC00000u, is_undefined));
  }
  let above = parts_of(a);
  let below = parts_of(b);
  let extra = u32(above.digits < below.digits);
  let divisor = i32(below.digits);
  let inverse = 1.0 / f32(divisor);
  var digits = u32(f32(above.digits << extra) * 0x1p23f * inverse);
  let rough = bitcast<i32>((above.digits << (23u + extra)) - digits * below.digits);
  let correction = i32(round(f32(rough) * inverse));
  let left = rough - correction * divisor;
  let last = i32(2 * left > divisor) - i32(2 * left < -divisor);
  digits += bitcast<u32>(correction + last);
  let exponent = above.exponent - below.exponent - i32(extra);
  return from_bits(bits_of(from_rounded_parts(digits, left - last * divisor, exponent)) | sign);
}

// It is corrected as the quotient is.
fn sqrt_f32(x: f32) -> f32 {
  if is_zero_or_not_finite(x) | (sign_bit(x) != 0u) {
    return select_f32(lt_f32(x, 0.0), not_a_number(), x);
  }
  let parts = parts_of(x);
  let square = parts.digits << u32(parts.exponent & 1);
  var digits = u32(sqrt(f32(square) * 0x1p23f));
  let rough = bitcast<i32>((square << 23u) - digits * digits);
  digits += bitcast<u32>(i32(round(f32(rough) / f32(2u * digits))));
  let left = bitcast<i32>((square << 23u) - digits * digits);
  digits += u32(left > i32(digits)) - u32(left <= -i32(digits));
  return from_parts(digits, parts.exponent >> 1u);
}

fn fmod_f32(a: f32, b: f32) -> f32 {
  if !is_finite(a) | is_nan(b) | (magnitude_bits(b) == 0u) {
    return not_a_number();
  }
  if magnitude_bits(a) < magnitude_bits(b) {
    return a;
  }
  let above = parts_of(a);
  let below = parts_of(b);
  var left = above.digits % below.digits;
  for (var places = above.exponent - below.exponent; places > 0; places -= 8) {
    left = (left << u32(min(places, 8))) % below.digits;
  }
  let parts = parts_of(f32(left));
  let size = from_parts(parts.digits, parts.exponent + below.exponent - 23);
  return copysign_f32(select_f32(left == 0u, 0.0, size), a);
}
