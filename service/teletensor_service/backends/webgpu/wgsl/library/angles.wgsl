// Trigonometry in float32. WGSL's own sine need only have 11 good bits, and only within one turn.

// |x| as whole quarter turns, modulo 4, and what is left, in radians.
struct Angle { quarters: u32, rest: f32 }

// 32 bits of 2 / pi, which start `skipped` bits after the 32nd bit before its point.
fn two_over_pi(skipped: u32) -> u64 {
  var words = array(
    0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu
  );
  let pair = (u64(words[skipped / 32u]) << 32u) | u64(words[skipped / 32u + 1u]);
  return (pair << (skipped % 32u)) >> 32u;
}

// Payne and Hanek's method: the bits that would give whole turns are never multiplied.
fn angle_of(x: f32) -> Angle {
  let bits = magnitude_bits(x);
  if bits < 0x3F490FDBu {
    return Angle(0u, abs_f32(x));
  }
  let digits = u64(significand(bits));
  let first = (bits >> 23u) - 120u;
  let high = (two_over_pi(first) << 32u) | two_over_pi(first + 32u);
  // It has 62 bits after the point.
  let turns = digits * high + ((digits * two_over_pi(first + 64u)) >> 32u);
  let quarters = (turns + (u64(1) << 61u)) >> 62u;
  return Angle(u32(quarters), f32(bitcast<i64>(turns - (quarters << 62u))) * 3.40612158e-19);
}

// The sine of an angle that is `more` quarter turns further on.
fn sine_of(angle: Angle, more: u32) -> f32 {
  let x = angle.rest;
  let t = x * x;
  let odd = -1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t / 362880.0));
  let even = 1.0 / 24.0 + t * (-1.0 / 720.0 + t * (1.0 / 40320.0 - t / 3628800.0));
  let quarters = angle.quarters + more;
  let sine = x + fenced(x * t * odd);
  let size = select(sine, 1.0 + fenced(t * (t * even - 0.5)), (quarters & 1u) != 0u);
  return from_bits(bits_of(size) ^ ((quarters & 2u) << 30u));
}

// The value at x of an odd function, from its value at |x|.
fn odd_at(x: f32, value: f32) -> f32 {
  return select_f32(is_finite(x), from_bits(bits_of(value) ^ sign_bit(x)), not_a_number());
}

fn sin_f32(x: f32) -> f32 { return odd_at(x, sine_of(angle_of(x), 0u)); }
fn cos_f32(x: f32) -> f32 { return odd_at(abs_f32(x), sine_of(angle_of(x), 1u)); }

fn tan_f32(x: f32) -> f32 {
  let angle = angle_of(x);
  return odd_at(x, div_f32(sine_of(angle, 0u), sine_of(angle, 1u)));
}

// For x from 0 to 1.
fn small_atan(x: f32) -> f32 {
  let is_far = x > 0.414213562;
  let s = select(x, (x - 1.0) / (x + 1.0), is_far);
  let t = s * s;
  let tail = -1.0 / 11.0 + t * (1.0 / 13.0 + t * (-1.0 / 15.0 + t / 17.0));
  let series = -1.0 / 3.0 + t * (0.2 + t * (-1.0 / 7.0 + t * (1.0 / 9.0 + t * tail)));
  return fenced(s + fenced(s * t * series)) + select(0.0, 0.785398163, is_far);
}

// The smaller magnitude over the larger. Two zeros give 0, and two infinities 1.
fn lesser_ratio(a: f32, b: f32) -> f32 {
  let least = min(magnitude_bits(a), magnitude_bits(b));
  let most = max(magnitude_bits(a), magnitude_bits(b));
  return select_f32(least == most, f32(least != 0u), div_f32(from_bits(least), from_bits(most)));
}

fn atan2_f32(y: f32, x: f32) -> f32 {
  var angle = fenced(small_atan(lesser_ratio(y, x)));
  angle = select_f32(magnitude_bits(y) > magnitude_bits(x), 1.57079633 - angle, angle);
  angle = select_f32(sign_bit(x) != 0u, 3.14159265 - angle, angle);
  return select_f32(are_numbers(y, x), copysign_f32(angle, y), not_a_number());
}

fn other_side(x: f32) -> f32 { return sqrt_f32(mul_f32(sub_f32(1.0, x), add_f32(1.0, x))); }
fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }
fn asin_f32(x: f32) -> f32 { return atan2_f32(x, other_side(x)); }
fn acos_f32(x: f32) -> f32 { return atan2_f32(other_side(x), x); }

fn hypot_f32(a: f32, b: f32) -> f32 {
  let ratio = lesser_ratio(a, b);
  let most = from_bits(max(magnitude_bits(a), magnitude_bits(b)));
  let size = mul_f32(most, sqrt_f32(1.0 + ratio * ratio));
  return select_f32(is_infinite(a) | is_infinite(b), infinity(), size);
}
