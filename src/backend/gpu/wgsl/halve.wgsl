// The bits of a number that float16 holds exactly. `pack2x16float` may flush subnormal ones, and make NaN of infinities.
fn half_bits(value: f32) -> u32 {
  let size = bitcast<u32>(value) & 0x7fffffffu;
  let exponent = size >> 23u;
  var bits = (size >> 13u) - (112u << 10u);
  if exponent < 113u { bits = u32(abs(value) * 0x1p24f); }
  if exponent == 255u { bits = select(0x7c00u, 0x7e00u, size > 0x7f800000u); }
  return bits | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

// Puts two rows of a matrix into one row of words.
fn element(index: i32) {
  let at = index + index / p.columns * p.columns;
  out[index] = half_bits(x[at]) | (half_bits(x[at + p.columns]) << 16u);
}
