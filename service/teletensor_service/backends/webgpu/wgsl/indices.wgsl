// Reporting an index that is out of range. error_slots.py reads the slot, which starts as zeros.

@group(0) @binding($binding) var<storage, read_write> error_slot: array<atomic<u32>>;

// Each word gets the inverted position, followed by one bit of the index. The least position wins
// in them all, so together they spell the first bad index.
fn report_bad_index(position: i32, index: i64) {
  let rank = u32(0x7FFFFFFF - position) << 1u;
  if atomicLoad(&error_slot[63]) >= rank {
    return;
  }
  for (var bit = 0u; bit < 64u; bit++) {
    atomicMax(&error_slot[bit], rank | u32(i32(index >> bit) & 1));
  }
}
