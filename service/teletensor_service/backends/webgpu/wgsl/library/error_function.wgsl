// The error function and its relatives in float32. The polynomials are least-squares fits.

// For |x| up to 1.
fn small_erf(x: f32) -> f32 {
  let t = x * x;
  let tail = -0.0268560629 + t * (0.00519294254 + t * (-0.00080535922 + t * 8.00626642e-5));
  return x * (1.12837917 + t * (-0.376126298 + t * (0.112836345 + t * tail)));
}

// `erfc(x) * exp(x * x)`, for x from 0 to 10.4.
fn scaled_erfc(x: f32) -> f32 {
  let t = 2.0 / (2.0 + x);
  let u = t - 0.5;
  let tail = 0.0976557281 + u * (0.0465547274 + u * (-0.068953806 + u * 0.0130019645));
  let middle = 0.145746311 + u * (-0.172043957 + u * (-0.103005116 + u * tail));
  return t * (0.510791355 + u * (0.68716089 + u * (0.558943596 + u * middle)));
}

// `erfc(|x| * sqrt(factor))`, for a factor of 1 or 0.5. The square of x is never rounded.
fn erfc_of_size(x: f32, factor: f32) -> f32 {
  let size = abs_f32(bounded(x));
  let high = leading(size);
  let bell = exp_of_sum(-factor * high * high, -factor * sub_f32(size, high) * (size + high));
  return mul_f32(bell, scaled_erfc(min(size * sqrt(factor), 10.4)));
}

fn erf_f32(x: f32) -> f32 {
  let size = select_f32(lt_f32(abs_f32(x), 1.0), small_erf(x), 1.0 - erfc_of_size(x, 1.0));
  return select_f32(is_nan(x), x, copysign_f32(size, x));
}

fn erfc_f32(x: f32) -> f32 {
  let tail = erfc_of_size(x, 1.0);
  let far = select_f32(sign_bit(x) != 0u, 2.0 - tail, tail);
  return select_f32(is_nan(x), x, select_f32(lt_f32(abs_f32(x), 0.4), 1.0 - small_erf(x), far));
}

fn normal_cdf_f32(x: f32) -> f32 {
  let tail = mul_f32(0.5, erfc_of_size(x, 0.5));
  return select_f32(is_nan(x), x, select_f32(sign_bit(x) != 0u, tail, 1.0 - tail));
}

// Winitzki's estimate, and two steps of Halley's method.
fn erfinv_f32(y: f32) -> f32 {
  let size = abs_f32(y);
  if !lt_f32(size, 1.0) {
    return select_f32(eq_f32(size, 1.0), copysign_f32(infinity(), y), not_a_number());
  }
  let gap = sub_f32(1.0, size);
  let logarithm = log_f32(gap * (1.0 + size));
  let middle = 4.33074675 + 0.5 * logarithm;
  var x = sqrt(max(sqrt(middle * middle - logarithm / 0.147) - middle, 0.0));
  x = select(x, 0.886226925 * size, size < 0.1);
  for (var turn = 0; turn < 2; turn++) {
    let miss = select(gap - erfc_of_size(x, 1.0), fenced(small_erf(x)) - size, size < 0.6);
    let step = miss * 0.886226925 * exp_f32(x * x);
    x -= step / (1.0 + x * step);
  }
  return copysign_f32(x, y);
}
