// A transposed convolution's row is a cell of `p.phases` output positions, and its columns run over those.
fn place(group: i32, row: i32, column: i32) -> Spot {
  let per_phase = p.columns / (p.phases.x * p.phases.y);
  let phase = column / per_phase;
  let line = row / p.grid.y;
  let cell = vec2i(line % p.grid.x, row % p.grid.y);
  let point = cell * p.phases + vec2i(phase / p.phases.y, phase % p.phases.y) - p.cut;
  let channel = group * per_phase + column % per_phase;
  let index = ((line / p.grid.x * p.output.x + point.x) * p.output.y + point.y) * p.outputs + channel;
  return Spot(select(-1, index, all(vec2u(point) < vec2u(p.output))), channel);
}
