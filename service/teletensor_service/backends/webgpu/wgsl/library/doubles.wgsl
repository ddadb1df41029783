// Just enough of float64, in integers, to round arange, linspace and numbers as other devices do.

// `digits * 2 ** exponent`. The digits have 53 bits, unless they are 0.
struct Double { digits: i64, exponent: i32 }

fn decode_double(bits: i64) -> Double {
  let exponent = i32(bits >> 52u) & 0x7FF;
  let size = (bits & ((i64(1) << 52u) - 1)) | (i64(i32(exponent != 0)) << 52u);
  return rounded_double(size, bits < 0, exponent - 1075);
}

fn bit_length(size: i64) -> i32 {
  let high = i32(countLeadingZeros(encode_uint32(size >> 32u)));
  let low = i32(countLeadingZeros(encode_uint32(size)));
  return 64 - select(high, 32 + low, high == 32);
}

fn rounded_double(size: i64, is_negative: bool, exponent: i32) -> Double {
  let extra = bit_length(size) - 53;
  var digits = size << u32(max(-extra, 0));
  if extra > 0 {
    let count = u32(extra);
    digits = (size + (i64(1) << (count - 1u)) - 1 + ((size >> count) & 1)) >> count;
  }
  return Double(select(digits, -digits, is_negative), select(exponent + extra, -4096, size == 0));
}

// `value >> count`, whose last bit is set if any was lost, so that it still rounds rightly.
fn sticky_shift(value: i64, count: i32) -> i64 {
  let places = u32(min(count, 63));
  let kept = value >> places;
  return kept | i64(i32((kept << places) != value));
}

fn double_times(a: Double, count: i32) -> Double {
  let size = abs(a.digits);
  let factor = i64(abs(count));
  let lost = max(bit_length(factor) - 9, 0);
  let high = ((size >> 26u) * factor) << u32(26 - lost);
  let product = high + sticky_shift((size & 0x3FFFFFF) * factor, lost);
  return rounded_double(product, (a.digits < 0) != (count < 0), a.exponent + lost);
}

fn double_plus(a: Double, b: Double) -> Double {
  let most = max(a.exponent, b.exponent);
  let first = sticky_shift(a.digits * 256, most - a.exponent);
  let sum = first + sticky_shift(b.digits * 256, most - b.exponent);
  return rounded_double(abs(sum), sum < 0, most - 8);
}

fn double_to_f32(a: Double) -> f32 { return scaled(f32(a.digits), a.exponent); }

// As `double_to_f32`, from the bits of any float64. An infinity overflows to itself.
fn narrowed_double(bits: i64) -> f32 {
  let magnitude = bits & 0x7FFFFFFFFFFFFFFF;
  let size = double_to_f32(decode_double(magnitude));
  let number = select_f32(bits < 0, neg_f32(size), size);
  return select_f32(magnitude > 0x7FF0000000000000, not_a_number(), number);
}

fn double_to_i64(a: Double) -> i64 {
  let whole = (abs(a.digits) << u32(clamp(a.exponent, 0, 63))) >> u32(clamp(-a.exponent, 0, 63));
  return select(whole, -whole, a.digits < 0);
}
