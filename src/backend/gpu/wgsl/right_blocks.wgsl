// A word holds 32 / BITS values of one column. From row `p.words` on, each block has a row of scales and one of zero points.
alias Weight = Word;

struct Levels { scales: vec4f, zeros: vec4f }

fn levels_of(quad: i32, lane: i32) -> Levels {
  let block = (p.words + quad * 4 / BLOCK * 2) * p.lanes + lane;
  return Levels(bitcast<vec4f>(weights[block]), bitcast<vec4f>(weights[block + p.lanes]));
}

// Takes the quad from the low bits.
fn widen(words: vec4u, levels: Levels) -> Quad {
  const bits = u32(BITS);
  return Quad(
    (vec4f(extractBits(words, 0u, bits)) - levels.zeros) * levels.scales,
    (vec4f(extractBits(words, bits, bits)) - levels.zeros) * levels.scales,
    (vec4f(extractBits(words, 2u * bits, bits)) - levels.zeros) * levels.scales,
    (vec4f(extractBits(words, 3u * bits, bits)) - levels.zeros) * levels.scales,
  );
}

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let words = weights[quad * BITS / 8 * p.lanes + lane] >> vec4u(u32(quad * BITS * 4) & 31u);
  return widen(words, levels_of(quad, lane));
}
