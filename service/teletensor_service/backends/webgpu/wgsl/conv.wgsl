// A convolution as a matrix product: the rows are a group's output channels, the columns are
// positions, and the terms are pairs of an input channel and a tap. conv1d has a height of 1.

const HAS_HEIGHT = $has_height;

fn left(at: Offsets, row: i32, k: i32) -> $T { return load_left(at.left + row * p.terms + k); }

fn right(at: Offsets, column: i32, k: i32) -> $T {
  var channel = i32(u32(k) / u32(p.x_taps));
  var x = (k - channel * p.x_taps) * p.x_dilation - p.x_padding;
  var y = 0;
  if HAS_HEIGHT {
    let line = i32(u32(column) / u32(p.x_outputs));
    y = line * p.y_stride + i32(u32(channel) % u32(p.y_taps)) * p.y_dilation - p.y_padding;
    x += (column - line * p.x_outputs) * p.x_stride;
    channel = i32(u32(channel) / u32(p.y_taps));
  } else {
    x += column * p.x_stride;
  }
  if u32(x) >= u32(p.x_length) || u32(y) >= u32(p.y_length) {
    return $T(bitcast<i32>(p.zero));
  }
  return load_right(at.right + channel * p.channel_step + y * p.y_step + x * p.x_step);
}
