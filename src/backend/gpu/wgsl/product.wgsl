// What all forms of the matrix product share. A lane is four columns, and a quad is four words of depth.
// The left operand supplies `row_of`, `tap_of` and `read_left`; the right one `Weight`, `right_of` and `read_right`;
// the arithmetic `Word`, `Sum`, `blank`, `multiply`, `join` and `value_of`; and the result `place` and `checked`.

alias Quad = array<vec4<Weight>, 4>;

// Up to four words of `x`, of which `left` exist.
fn gather(at: i32, left: i32) -> vec4<Word> {
  if left <= 0 { return vec4(blank()); }
  if p.aligned != 0 { return x[at >> 2u]; }
  let each = at + min(vec4i(0, 1, 2, 3), vec4i(left - 1)) * p.depth_step;
  let vector = each >> vec4u(2u);
  let item = each & vec4i(3);
  let words = vec4(x[vector.x][item.x], x[vector.y][item.y], x[vector.z][item.z], x[vector.w][item.w]);
  return select(vec4(blank()), words, vec4i(0, 1, 2, 3) < vec4i(left));
}

fn store(batch: i32, row: i32, lane: i32, sum: Sum) {
  if row >= p.rows || lane >= p.lanes { return; }
  let values = value_of(sum, right_of(batch) + lane);
  for (var i = 0; i < min(4, p.columns - lane * 4); i++) {
    let spot = place(batch, row, lane * 4 + i);
    if spot.index < 0 { continue; }
    out[spot.index] = program(spot.index, checked(values[i], batch, row, lane * 4 + i) + bias_of(spot.channel));
  }
}

struct Spot { index: i32, channel: i32 }
