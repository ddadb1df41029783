// What every shader starts with. shaders.py writes `p` in the same order.

// Dim names its padding, so that its size does not depend on how wgpu translates @align for Metal.
struct Dim { @align(16) size: i32, $views, $padding }
struct Offsets { $views }
// `zero` is 0, which the compiler cannot know: see library/floats.wgsl.
struct Params { $fields, @align(16) dims: array<Dim, $max_rank> }

@group(0) @binding(0) var<uniform> p: Params;

fn locate(number: i32) -> Offsets {
  var at = Offsets();
  var rest = u32(number);
  for (var d = 0; d < p.rank - 1; d++) {
    let dim = p.dims[d];
    let outer = rest / u32(dim.size);
    let index = i32(rest - outer * u32(dim.size));
    $steps
    rest = outer;
  }
  let dim = p.dims[p.rank - 1];
  let index = i32(rest);
  $steps
  return at;
}

// A dispatch has at most 65,535 workgroups in each dimension, so they lie in rows of `across`.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
  let group = i32(id.y * p.across + id.x);
  if group < p.groups {
    run(group, i32(thread));
  }
}
