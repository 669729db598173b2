fn place(batch: i32, row: i32, column: i32) -> Spot {
  return Spot(dot(vec2i(batch, row), p.result_steps) + column, batch * p.columns + column);
}

fn checked(sum: f32, batch: i32, row: i32, column: i32) -> f32 { return sum; }
