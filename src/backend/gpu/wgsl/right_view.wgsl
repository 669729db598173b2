alias Weight = Word;

fn right_of(batch: i32) -> i32 { return batch_at(batch); }

fn right_row(columns: vec4i, depth: i32) -> vec4f {
  if depth >= p.depth { return vec4f(); }
  let at = columns + depth * p.right_steps.x;
  return vec4f(right[at.x], right[at.y], right[at.z], right[at.w]);
}

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let at = start + min(lane * 4 + vec4i(0, 1, 2, 3), vec4i(p.columns - 1)) * p.right_steps.y;
  let depth = quad * 4;
  return Quad(right_row(at, depth), right_row(at, depth + 1), right_row(at, depth + 2), right_row(at, depth + 3));
}
