// Each claim gives way to the element that it stands for.
fn element(index: i32) {
  let claim = i32(out[index]);
  if claim == 0 {
    out[index] = bitcast<u32>(x[x_at(index)]);
  } else {
    out[index] = bitcast<u32>(updates[updates_at(claim - 1)]);
  }
}
