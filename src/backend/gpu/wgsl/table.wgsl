// The first entry holds the rank, the offset and the outermost stride; the others a size and a stride, innermost first.
fn NAME_at(index: i32) -> i32 {
  let head = p.NAME[0];
  var rest = u32(index);
  var at = head.y;
  for (var i = 1; i < head.x; i++) {
    let axis = p.NAME[i];
    at += i32(rest % u32(axis.x)) * axis.y;
    rest /= u32(axis.x);
  }
  return at + i32(rest) * head.z;
}
