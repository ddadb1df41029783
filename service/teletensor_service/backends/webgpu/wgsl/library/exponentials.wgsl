// Exponentials and logarithms in float32. WGSL's own may be far less accurate, and are undefined
// at the ends of their ranges, so these are Taylor series on a reduced argument.

// The first 12 bits of a number. A product of two such numbers is exact.
fn leading(x: f32) -> f32 { return from_bits(bits_of(x) & 0xFFFFF000u); }
// ln 2, as its leading bits and the rest.
fn ln2() -> vec2<f32> { return vec2(0.693115234375, 3.1946184945e-5); }

// For |x| up to 0.35.
fn small_expm1(x: f32) -> f32 {
  let tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0));
  return x + fenced(x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail))));
}

// `exp(high + low)`, without rounding that sum. Both are finite.
fn exp_of_sum(high: f32, low: f32) -> f32 {
  let twos = round(clamp((high + low) * 1.44269504, -160.0, 160.0));
  let rest = fenced(high - twos * ln2().x) + fenced(low - twos * ln2().y);
  return scaled(1.0 + fenced(small_expm1(clamp(rest, -0.5, 0.5))), i32(twos));
}

// Beyond 256, every result has overflowed or vanished.
fn bounded(x: f32) -> f32 { return from_bits(min(magnitude_bits(x), 0x43800000u) | sign_bit(x)); }

fn exp_f32(x: f32) -> f32 { return select_f32(is_nan(x), x, exp_of_sum(bounded(x), 0.0)); }

fn exp2_f32(x: f32) -> f32 {
  let twos = round(bounded(x));
  let power = 1.0 + fenced(small_expm1(sub_f32(bounded(x), twos) * 0.693147181));
  return select_f32(is_nan(x), x, scaled(power, i32(twos)));
}

fn expm1_f32(x: f32) -> f32 {
  let is_small = lt_f32(abs_f32(x), 0.35);
  return copysign_f32(select_f32(is_small, small_expm1(x), exp_f32(x) - 1.0), x);
}

// A positive number as `(1 + result.x) * 2 ** result.y`, with the factor nearest to 1.
fn reduced(x: f32) -> vec2<f32> {
  let parts = parts_of(x);
  let is_high = parts.digits > 0xB504F3u;
  let factor = from_parts(parts.digits, -i32(is_high));
  return vec2(sub_f32(factor, 1.0), f32(parts.exponent + i32(is_high)));
}

// `2 * atanh(s) - 2 * s`, for |s| up to 0.18.
fn atanh_tail(s: f32) -> f32 {
  let t = s * s;
  return fenced(s * t * (2.0 / 3.0 + t * (0.4 + t * (2.0 / 7.0 + t * (2.0 / 9.0 + t / 5.5)))));
}

// For x from -0.3 to 0.42. The quotient's error reaches only the smaller term.
fn small_log1p(x: f32) -> f32 {
  let s = x / (2.0 + x);
  return x + fenced(atanh_tail(s) - s * x);
}

// `finite` is the logarithm of x, if that is a positive number.
fn logarithm(x: f32, finite: f32) -> f32 {
  let usual = select_f32(is_finite(x), finite, x);
  let of_zero = select_f32(magnitude_bits(x) == 0u, neg_f32(infinity()), usual);
  return select_f32(lt_f32(x, 0.0), not_a_number(), of_zero);
}

fn log_f32(x: f32) -> f32 {
  let r = reduced(x);
  return logarithm(x, r.y * ln2().x + fenced(small_log1p(r.x) + r.y * ln2().y));
}

fn log2_f32(x: f32) -> f32 {
  let r = reduced(x);
  return logarithm(x, r.y + fenced(small_log1p(r.x) * 1.44269504));
}

fn log10_f32(x: f32) -> f32 {
  let r = reduced(x);
  let low = small_log1p(r.x) * 0.434294482 + r.y * 4.60503898e-6;
  return logarithm(x, r.y * 0.301025390625 + fenced(low));
}

fn log1p_f32(x: f32) -> f32 {
  let is_small = lt_f32(abs_f32(x), 0.29);
  return select_f32(is_small, copysign_f32(small_log1p(x), x), log_f32(1.0 + x));
}

fn pow_f32(base: f32, exponent: f32) -> f32 {
  let size = abs_f32(base);
  if (magnitude_bits(exponent) == 0u) | eq_f32(base, 1.0) {
    return 1.0;
  }
  let is_whole = eq_f32(trunc_f32(exponent), exponent);
  if !are_numbers(base, exponent) | (lt_f32(base, 0.0) & is_finite(base) & !is_whole) {
    return not_a_number();
  }
  var power = 1.0;
  if is_zero_or_not_finite(base) | (magnitude_bits(exponent) > 0x50000000u) {
    let grows = lt_f32(1.0, size) == lt_f32(0.0, exponent);
    power = select_f32(eq_f32(size, 1.0), 1.0, select_f32(grows, infinity(), 0.0));
  } else if is_whole & (exponent > 0.0) & (exponent <= select(3.0, 16.0, trunc(size) == size)) {
    // Products keep the powers of small integers exact. Many would lose accuracy for other bases.
    for (var count = i32(exponent); count > 0; count--) {
      power = mul_f32(power, size);
    }
  } else {
    power = finite_pow(size, exponent);
  }
  let is_odd = is_whole & (magnitude_bits(exponent) < 0x4B800000u) & ((i32(exponent) & 1) != 0);
  return select_f32(is_odd, copysign_f32(power, base), power);
}

// The exponent magnifies the logarithm's error, so that is carried in two floats.
fn finite_pow(base: f32, exponent: f32) -> f32 {
  let r = reduced(base);
  let s = leading(r.x / (2.0 + r.x));
  let x = leading(r.x);
  let left = fenced(fenced(r.x - 2.0 * s) - s * x) - s * sub_f32(r.x, x);
  let s_rest = fenced(left) / (2.0 + r.x);
  let small = fenced(2.0 * s_rest + atanh_tail(s + s_rest) + r.y * ln2().y);
  let high = leading(r.y * ln2().x + 2.0 * s + small);
  let low = fenced(fenced(r.y * ln2().x - high) + 2.0 * s) + small;
  let y = leading(exponent);
  return exp_of_sum(mul_f32(y, high), sub_f32(exponent, y) * high + exponent * fenced(low));
}

fn tanh_f32(x: f32) -> f32 {
  let less = expm1_f32(-2.0 * abs_f32(bounded(x)));
  return select_f32(is_nan(x), x, copysign_f32(div_f32(less, 2.0 + less), x));
}

// Half of exp(x), which is finite a little longer than exp(x) is.
fn half_exp(x: f32) -> f32 { return exp_of_sum(bounded(x), -0.693147181); }

fn sinh_f32(x: f32) -> f32 {
  let more = expm1_f32(abs_f32(x));
  let near = 0.5 * (more + more / (more + 1.0));
  let size = select_f32(lt_f32(abs_f32(x), 16.0), near, half_exp(abs_f32(x)));
  return select_f32(is_nan(x), x, copysign_f32(size, x));
}

fn cosh_f32(x: f32) -> f32 {
  let power = exp_f32(abs_f32(x));
  let near = 0.5 * (power + 1.0 / power);
  let size = select_f32(lt_f32(abs_f32(x), 16.0), near, half_exp(abs_f32(x)));
  return select_f32(is_nan(x), x, size);
}

fn asinh_f32(x: f32) -> f32 {
  let a = abs_f32(x);
  let near = log1p_f32(a + a * a / (1.0 + sqrt(1.0 + a * a)));
  return copysign_f32(select_f32(lt_f32(a, 1e9), near, add_f32(log_f32(a), 0.693147181)), x);
}

fn acosh_f32(x: f32) -> f32 {
  let more = sub_f32(x, 1.0);
  let near = log1p_f32(more + sqrt_f32(more * (x + 1.0)));
  let size = select_f32(lt_f32(x, 1e9), near, add_f32(log_f32(x), 0.693147181));
  return select_f32(lt_f32(x, 1.0), not_a_number(), size);
}

fn atanh_f32(x: f32) -> f32 {
  let a = abs_f32(x);
  let size = mul_f32(0.5, log1p_f32(div_f32(a + a, sub_f32(1.0, a))));
  return select_f32(le_f32(a, 1.0), copysign_f32(size, x), not_a_number());
}
