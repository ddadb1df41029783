// A row is read three times, through the cache. The kernel defines `term(at, k)` and
// `finish(at, k, value, below, total)`, where `below` is the value less the row's peak.

alias Total = f32;

// Whatever `max` makes of a NaN, it reaches the whole row through the sum.
fn higher(a: f32, b: f32) -> f32 { return max(a, b); }

fn run(group: i32, thread: i32) {
  let m = member_of(group, thread);
  let at = locate(min(m.row, p.rows - 1));
  let end = select(0, p.terms, m.row < p.rows);
  var peak = neg_f32(infinity());
  for (var k = m.lane; k < end; k += p.lanes) {
    peak = higher(peak, term(at, k));
  }
  peak = higher_lanes(peak, m);
  var total = 0.0;
  for (var k = m.lane; k < end; k += p.lanes) {
    total += exp_f32(sub_f32(term(at, k), peak));
  }
  total = add_f32_lanes(total, m);
  for (var k = m.lane; k < end; k += p.lanes) {
    let value = term(at, k);
    finish(at, k, value, sub_f32(value, peak), total);
  }
}
