// A tile of a matrix product, through workgroup memory. The kernel defines `left(at, row, k)`,
// `right(at, column, k)` and `finish(at, row, column, sum)`.
//
// The threads form a square of 8 x 8. Each has 4 x 4 or 8 x 8 sums in its registers, for quads of
// four rows and of four columns that lie 8 quads apart.

const THREADS = 64;
// The quads along a side of the tile, and the terms that it holds at once.
const QUADS = $quads;
const DEPTH = 16;
// The odd pitch spreads each quad's terms over the memory's banks.
const PITCH = QUADS + 1;

var<workgroup> lefts: array<vec4<$T>, DEPTH * PITCH>;
var<workgroup> rights: array<vec4<$T>, DEPTH * PITCH>;

struct Place { term: i32, quad: i32 }

// Neighbouring threads load neighbouring elements. A thread stores a whole quad, since a store to
// one component of a vector may rewrite the others.
fn place_of(number: i32, is_along_terms: i32) -> Place {
  if is_along_terms != 0 {
    return Place(number % DEPTH, number / DEPTH);
  }
  return Place(number / QUADS, number % QUADS);
}

// Lines past the matrix's edge repeat its last one, and their sums are not stored.
fn load_tiles(at: Offsets, thread: i32, start: i32, end: i32) {
  for (var number = thread; number < DEPTH * QUADS; number += THREADS) {
    let a = place_of(number, p.is_left_along_terms);
    let b = place_of(number, p.is_right_along_terms);
    var quad = vec4<$T>();
    if start + a.term < end {
      let i = min(at.row + 4 * a.quad + vec4(0, 1, 2, 3), vec4(p.height - 1));
      let k = start + a.term;
      quad = vec4(left(at, i.x, k), left(at, i.y, k), left(at, i.z, k), left(at, i.w, k));
    }
    lefts[a.term * PITCH + a.quad] = quad;
    quad = vec4<$T>();
    if start + b.term < end {
      let i = min(at.column + 4 * b.quad + vec4(0, 1, 2, 3), vec4(p.width - 1));
      let k = start + b.term;
      quad = vec4(right(at, i.x, k), right(at, i.y, k), right(at, i.z, k), right(at, i.w, k));
    }
    rights[b.term * PITCH + b.quad] = quad;
  }
}

fn run(group: i32, thread: i32) {
  let at = locate(group);
  let end = at.first + min(p.slice, p.terms - at.first);
  let down = thread / 8;
  let across = thread % 8;
  // Each is a quad of columns in one row.
  $declared
  for (var start = at.first; start < end; start += DEPTH) {
    load_tiles(at, thread, start, end);
    workgroupBarrier();
    for (var k = 0; k < DEPTH * PITCH; k += PITCH) {
      $products
    }
    workgroupBarrier();
  }
  // Only this copy is indexed at run time, so the sums stay in registers until now.
  var sums = array($listed);
  const SIDE = QUADS / 2;
  for (var number = 0; number < SIDE * SIDE; number++) {
    let i = number / SIDE;
    let j = number % SIDE;
    let row = at.row + 4 * (down + i / 4 * 8) + i % 4;
    let column = at.column + 4 * (across + j / 4 * 8) + j % 4;
    if row < p.height && column < p.width {
      finish(at, row, column, sums[number / 4][number % 4]);
    }
  }
}
