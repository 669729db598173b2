// Puts two rows of a matrix into one row of words.
fn element(index: i32) {
  let at = index + index / p.columns * p.columns;
  out[index] = pack2x16float(vec2f(x[at], x[at + p.columns]));
}
