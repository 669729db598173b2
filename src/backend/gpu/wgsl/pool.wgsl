fn element(index: i32) {
  let window = window_of(index / p.channels);
  let image = window.x + index % p.channels * p.steps.y;
  var result = select(-infinity(), 0.0, AVERAGE != 0);
  var count = 0;
  for (var row = 0; row < p.kernel.x; row++) {
    for (var column = 0; column < p.kernel.y; column++) {
      let point = window.yz + vec2i(row, column) * p.dilations;
      count += i32(all(point >= p.counted.xy) && all(point < p.counted.zw));
      if !inside(point) { continue; }
      let value = x[image + dot(point, p.steps.zw)];
      result = select(larger(result, value), result + value, AVERAGE != 0);
    }
  }
  out[index] = select(result, divide(result, f32(count)), AVERAGE != 0);
}
