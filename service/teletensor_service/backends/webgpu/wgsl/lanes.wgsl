// Gives each lane of a row the $join of all their totals, in an order that is always the same.
fn ${join}_lanes(own: Total, m: Member) -> Total {
  if p.lanes == 1 {
    return own;
  }
  exchanged[m.thread] = own;
  for (var half = p.lanes / 2; half > 0; half /= 2) {
    workgroupBarrier();
    if m.lane < half {
      exchanged[m.thread] = $join(exchanged[m.thread], exchanged[m.thread + half * m.apart]);
    }
  }
  workgroupBarrier();
  let joined = exchanged[m.thread - m.lane * m.apart];
  workgroupBarrier();
  return joined;
}
