// Far from zero, the mean's rounding error is large beside the deviations, so their own mean
// corrects it.

alias Total = vec2<f32>;

fn added(a: Total, b: Total) -> Total { return a + b; }

fn run(group: i32, thread: i32) {
  let m = member_of(group, thread);
  let at = locate(min(m.row, p.rows - 1));
  let end = select(0, p.terms, m.row < p.rows);
  let count = f32(p.terms);
  var sums = Total();
  for (var k = m.lane; k < end; k += p.lanes) {
    sums.x += load_input(at.input + k * p.step);
  }
  let mean = div_f32(added_lanes(sums, m).x, count);
  sums = Total();
  for (var k = m.lane; k < end; k += p.lanes) {
    let deviation = sub_f32(load_input(at.input + k * p.step), mean);
    sums += Total(deviation, deviation * deviation);
  }
  sums = added_lanes(sums, m);
  let correction = div_f32(sums.x, count);
  let variance = sub_f32(div_f32(sums.y, count), correction * correction);
  let spread = sqrt_f32(add_f32(select_f32(lt_f32(variance, 0.0), 0.0, variance), p.eps));
  let scale = div_f32(1.0, spread);
  for (var k = m.lane; k < end; k += p.lanes) {
    let deviation = sub_f32(sub_f32(load_input(at.input + k * p.step), mean), correction);
    let normal = deviation * scale;
    store_out(at.out + k * p.out_step, $affine);
  }
}
