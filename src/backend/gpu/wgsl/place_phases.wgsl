// A transposed convolution's row is a cell of `p.phases` output positions, and its columns run over those.
fn per_phase() -> i32 { return p.columns / (p.phases.x * p.phases.y); }

fn phase_of(column: i32) -> vec2i {
  let phase = column / per_phase();
  return vec2i(phase / p.phases.y, phase % p.phases.y);
}

fn place(group: i32, row: i32, column: i32) -> Spot {
  let line = row / p.grid.y;
  let cell = vec2i(line % p.grid.x, row % p.grid.y);
  let point = cell * p.phases + phase_of(column) - p.cut;
  let channel = group * per_phase() + column % per_phase();
  let index = ((line / p.grid.x * p.output.x + point.x) * p.output.y + point.y) * p.outputs + channel;
  return Spot(select(-1, index, all(vec2u(point) < vec2u(p.output))), channel);
}

// A phase has zeros for the taps that it lacks, and these make a NaN of an input that is not finite. Such a sum is
// taken again without them.
fn checked(sum: f32, group: i32, row: i32, column: i32) -> f32 {
  if !is_nan(sum) { return sum; }
  var again: Sum;
  for (var quad = 0; quad < p.quads; quad++) {
    let tap = tap_of(quad);
    let in_filter = phase_of(column) - tap.yz * p.phases;
    if all(in_filter % p.filter_dilations == vec2i()) && all(in_filter / p.filter_dilations < p.filter_size) {
      again = multiply(again, read_left(row_of(group, row), tap), read_right(right_of(group), quad, column / 4));
    }
  }
  return again[column % 4];
}
