// A workgroup shares its threads out among some rows. Each row has `p.lanes` of them, a power of 2.

const THREADS = $threads;

var<workgroup> exchanged: array<Total, THREADS>;

// A thread's place. Its row's next lane is `apart` threads further on.
struct Member { thread: i32, row: i32, lane: i32, apart: i32 }

// Neighbouring threads read neighbouring elements: along a row, or else across the rows.
fn member_of(group: i32, thread: i32) -> Member {
  let rows = THREADS / p.lanes;
  if p.is_along_rows != 0 {
    return Member(thread, group * rows + thread / p.lanes, thread % p.lanes, 1);
  }
  return Member(thread, group * rows + thread % rows, thread / rows, rows);
}
