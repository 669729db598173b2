alias Weight = Word;

// A word holds eight codes of one column. From vector `p.levels` on come the sixteen levels, and from `p.scales` on
// the scales, in the order of the file's list of weights.
fn floats_at(start: i32, at: vec4i) -> vec4f {
  let vector = start + (at >> vec4u(2u));
  let item = at & vec4i(3);
  return bitcast<vec4f>(vec4(
    weights[vector.x][item.x], weights[vector.y][item.y], weights[vector.z][item.z], weights[vector.w][item.w]
  ));
}

fn levels_of(words: vec4u, row: u32) -> vec4f {
  return floats_at(p.levels, vec4i(extractBits(words, 4u * row, 4u)));
}

// Padding takes a weight's scale, and must not turn an infinite one into NaN.
fn row_of_weights(words: vec4u, quad: i32, row: i32, columns: vec4i) -> vec4f {
  let scaled_row = min(quad * 4 + select(row, 0, QUADS_SHARE_SCALES != 0), p.depth - 1);
  let positions = scaled_row * p.list_steps.x + columns * p.list_steps.y;
  let scales = floats_at(p.scales, positions >> vec4u(u32(p.block_shift)));
  return select(vec4f(), levels_of(words, u32(row)) * scales, QUADS_SHARE_SCALES != 0 || quad * 4 + row < p.depth);
}

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let words = weights[quad / 2 * p.lanes + lane] >> vec4u(u32(quad & 1) * 16u);
  let columns = min(lane * 4 + vec4i(0, 1, 2, 3), vec4i(p.columns - 1));
  return Quad(
    row_of_weights(words, quad, 0, columns),
    row_of_weights(words, quad, 1, columns),
    row_of_weights(words, quad, 2, columns),
    row_of_weights(words, quad, 3, columns),
  );
}
