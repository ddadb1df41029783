// The primitives of spec/expr.py for integers. T is i32, i64 or u64, and narrower dtypes wrap only
// as they are stored.

fn add_$T(a: $T, b: $T) -> $T { return a + b; }
fn sub_$T(a: $T, b: $T) -> $T { return a - b; }
fn mul_$T(a: $T, b: $T) -> $T { return a * b; }
fn neg_$T(a: $T) -> $T { return $T(0) - a; }
fn abs_$T(a: $T) -> $T { return select(a, neg_$T(a), a < 0); }
fn eq_$T(a: $T, b: $T) -> bool { return a == b; }
fn ne_$T(a: $T, b: $T) -> bool { return a != b; }
fn lt_$T(a: $T, b: $T) -> bool { return a < b; }
fn le_$T(a: $T, b: $T) -> bool { return a <= b; }
fn and_$T(a: $T, b: $T) -> $T { return a & b; }
fn or_$T(a: $T, b: $T) -> $T { return a | b; }
fn xor_$T(a: $T, b: $T) -> $T { return a ^ b; }
fn select_$T(condition: bool, a: $T, b: $T) -> $T { return select(b, a, condition); }
fn is_above_$T(a: $T, b: $T) -> bool { return a > b; }
fn is_below_$T(a: $T, b: $T) -> bool { return a < b; }

fn width_i32() -> i32 { return 32; }
fn width_i64() -> i64 { return 64; }
fn width_u64() -> u64 { return 64; }

// WGSL takes a shift's count modulo the width.
fn shift_left_$T(a: $T, count: $T) -> $T {
  return select($T(0), a << u32(count), count >= 0 && count < width_$T());
}

fn shift_right_$T(a: $T, count: $T) -> $T {
  let sign = (a >> u32(width_$T() - 1)) >> 1u;
  return select(sign, a >> u32(count), count >= 0 && count < width_$T());
}

// WGSL defines the least integer divided by -1 as itself.
fn divided_i32(a: i32, b: i32) -> i32 { return a / b; }

// No shader may use / or % on 64-bit integers, since wgpu 29 turns them into Metal code that does
// not compile (gfx-rs/wgpu#10277). So this is long division, a bit at a time.
fn divided_u64(a: u64, b: u64) -> u64 {
  if ((a | b) >> 32u) == 0 {
    return u64(u32(a) / u32(b));
  }
  var quotient = u64(0);
  var rest = a;
  for (var place = 63u; place < 64u; place--) {
    if (rest >> place) >= b {
      rest -= b << place;
      quotient |= u64(1) << place;
    }
  }
  return quotient;
}

fn divided_i64(a: i64, b: i64) -> i64 {
  let size = bitcast<i64>(divided_u64(bitcast<u64>(abs_i64(a)), bitcast<u64>(abs_i64(b))));
  return select(size, neg_i64(size), (a < 0) != (b < 0));
}

fn quotient_$T(a: $T, b: $T) -> $T { return select(divided_$T(a, b), $T(0), b == 0); }
fn fmod_$T(a: $T, b: $T) -> $T { return select(a - divided_$T(a, b) * b, $T(0), b == 0); }

fn pow_$T(base: $T, exponent: $T) -> $T {
  if exponent < 0 {
    return select($T(0), select($T(1), base, (exponent & 1) != 0), abs_$T(base) == 1);
  }
  var power = $T(1);
  var factor = base;
  for (var rest = exponent; rest != 0; rest >>= 1u) {
    power *= select($T(1), factor, (rest & 1) != 0);
    factor *= factor;
  }
  return power;
}
