// An axis is its size, its stride, and where its list of indices starts, or -1. The innermost comes first.
fn element(index: i32) {
  var rest = u32(index);
  var at = p.start;
  var filled = false;
  for (var i = 0; i < p.rank; i++) {
    let axis = p.axes[i];
    var position = i32(rest % u32(axis.x));
    rest /= u32(axis.x);
    if axis.z >= 0 { position = lists[axis.z + position]; }
    filled |= position < 0;
    at += max(position, 0) * axis.y;
  }
  out[index] = select(x[at], p.fill, filled);
}
