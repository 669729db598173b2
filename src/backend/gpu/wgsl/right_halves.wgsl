alias Weight = Word;

// Takes float16 in the low bits. `unpack2x16float` may flush subnormal numbers.
fn widen(halves: vec4u) -> vec4f {
  let size = halves & vec4u(0x7fffu);
  let bias = select(vec4u(112u << 23u), vec4u(224u << 23u), size >= vec4u(0x7c00u));
  let bits = select((size << vec4u(13u)) + bias, bitcast<vec4u>(vec4f(size) * 0x1p-24f), size < vec4u(0x400u));
  return bitcast<vec4f>(bits | ((halves & vec4u(0x8000u)) << vec4u(16u)));
}

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let at = start + quad * 2 * p.lanes + lane;
  let first = weights[at];
  let second = weights[at + p.lanes];
  return Quad(widen(first), widen(first >> vec4u(16u)), widen(second), widen(second >> vec4u(16u)));
}
