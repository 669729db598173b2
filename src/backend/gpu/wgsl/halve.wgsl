// The bits of a number that float16 holds exactly. `pack2x16float` may flush subnormal ones.
fn half_bits(value: f32) -> u32 {
  let size = abs(value);
  let subnormal = u32(size * 0x1p24f) | ((bitcast<u32>(value) >> 16u) & 0x8000u);
  return select(pack2x16float(vec2f(value, 0.0)), subnormal, (bitcast<u32>(size) >> 23u) < 113u);
}

// Puts two rows of a matrix into one row of words.
fn element(index: i32) {
  let at = index + index / p.columns * p.columns;
  out[index] = half_bits(x[at]) | (half_bits(x[at + p.columns]) << 16u);
}
