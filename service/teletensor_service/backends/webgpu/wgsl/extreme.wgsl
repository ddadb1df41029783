// For reduce.wgsl: the first NaN of a row, or else its first extreme.

struct Total { value: $T, index: i32 }

fn identity(at: Offsets) -> Total { return term(at, at.first); }

fn term(at: Offsets, k: i32) -> Total {
  let index = $index;
  return Total(load_input(at.input + index * p.step), index);
}

fn join(a: Total, b: Total) -> Total {
  let is_tie = !${beats}_$T(a.value, b.value);
  if ${beats}_$T(b.value, a.value) || (is_tie && b.index < a.index) {
    return b;
  }
  return a;
}

fn finish(at: Offsets, total: Total) { store_out(at.out, $result); }
