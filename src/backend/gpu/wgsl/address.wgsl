// Where the indices lead for one element. An axis is its size and its stride.
fn address(index: i32) -> i32 {
  let tuple = indices_at(index);
  var at = starts_at(index);
  for (var part = 0; part < p.depth; part++) {
    let axis = p.axes[part];
    let position = i32(indices[tuple + part * p.part_step]);
    at += select(position, position + axis.x, position < 0) * axis.y;
  }
  return at;
}
