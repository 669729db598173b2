// A word holds 32 / BITS values of one column. From row `p.words` on, each block has a row of scales and one of zero points.
fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let words = weights[quad * BITS / 8 * p.lanes + lane] >> vec4u(u32(quad * BITS * 4) & 31u);
  let block = (p.words + quad * 4 / BLOCK * 2) * p.lanes + lane;
  let scales = bitcast<vec4f>(weights[block]);
  let zeros = bitcast<vec4f>(weights[block + p.lanes]);
  const bits = u32(BITS);
  return Quad(
    (vec4f(extractBits(words, 0u, bits)) - zeros) * scales,
    (vec4f(extractBits(words, bits, bits)) - zeros) * scales,
    (vec4f(extractBits(words, 2u * bits, bits)) - zeros) * scales,
    (vec4f(extractBits(words, 3u * bits, bits)) - zeros) * scales,
  );
}
