// Reduces a slice of each row, from term `at.first` on. The kernel defines the type Total, and the
// functions `identity`, `term`, `join` and `finish`.

fn run(group: i32, thread: i32) {
  let m = member_of(group, thread);
  let at = locate(min(m.row, p.rows - 1));
  let end = at.first + min(p.slice, p.terms - at.first);
  var total = identity(at);
  for (var k = at.first + m.lane; k < end; k += p.lanes) {
    total = join(total, term(at, k));
  }
  total = join_lanes(total, m);
  if m.lane == 0 && m.row < p.rows {
    finish(at, total);
  }
}
