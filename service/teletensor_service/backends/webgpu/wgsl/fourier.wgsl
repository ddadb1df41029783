// One pass of Stockham's FFT, with a thread for each output. See FftPass in backends/ops/fourier.py.

fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
  return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn root(number: i32) -> vec2<f32> {
  return vec2(load_roots(2 * number), load_roots(2 * number + 1));
}

fn each(at: Offsets) {
  let place = at.output % p.done;
  let part = at.output / p.done % p.radix;
  let apart = p.length / p.radix;
  let turn = (part * p.done + place) * (apart / p.done);
  let fine = 1i << u32(p.bits);
  var index = at.source + at.output / p.done / p.radix * p.done + place;
  var angle = 0;
  var sum = vec2<f32>();
  for (var term = 0; term < p.radix; term++) {
    var value = vec2(load_source(select(2 * index, index, p.is_real != 0)), 0.0);
    if p.is_real == 0 {
      value.y = load_source(2 * index + 1);
    }
    sum += times(value, times(root(angle & (fine - 1)), root(fine + (angle >> u32(p.bits)))));
    index += apart;
    angle += turn - select(0, p.length, angle + turn >= p.length);
  }
  store_out(at.out, sum.x);
  store_out(at.out + 1, sum.y);
}
