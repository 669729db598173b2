fn place(batch: i32, row: i32, column: i32) -> Spot {
  return Spot(dot(vec2i(batch, row), p.result_steps) + column, batch * p.columns + column);
}
