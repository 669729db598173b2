// The result is `[batch, points, channels]`. Pairs are (height, width).
fn element(index: i32) {
  let point = index / p.channels;
  let wanted = vec2f(rows[rows_at(point)], columns[columns_at(point)]);
  // Further out all is zero too, and these bounds fit an integer.
  let bounded = clamp(wanted, vec2f(-1.0), vec2f(p.size));
  let below = floor(bounded);
  let start = p.start + point / p.points * p.steps.x + index % p.channels * p.steps.y;
  var sum = 0.0;
  for (var corner = 0; corner < 4; corner++) {
    let side = vec2i(corner >> 1u, corner & 1);
    let weights = select(1.0 - (bounded - below), bounded - below, side == vec2i(1));
    let pixel = vec2i(below) + side;
    if all(vec2u(pixel) < vec2u(p.size)) && all(weights > vec2f()) {
      sum += weights.x * weights.y * x[start + dot(pixel, p.steps.zw)];
    }
  }
  out[index] = select(nan(), sum, ordered(wanted.x, wanted.y));
}
