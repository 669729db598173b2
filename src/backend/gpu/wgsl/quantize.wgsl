// Writes the scale and the signed zero point, two spare words, then each run of `p.length` values as `p.words` words
// of signed bytes, padded with the zero point.
fn element(index: i32) {
  var scale = p.scale;
  var zero = p.zero;
  if DYNAMIC != 0 {
    let span = range_of(1) - range_of(0);
    scale = select(divide(span, 255.0), 1.0, span == 0.0);
    zero = round(clamp(divide(-range_of(0), scale), 0.0, 255.0));
  }
  if index == 0 {
    out[0] = bitcast<u32>(scale);
    out[1] = bitcast<u32>(i32(zero) - 128);
  }
  let first = index % p.words * 4;
  let start = index / p.words * p.length + first;
  var word = 0u;
  for (var i = 0; i < 4; i++) {
    var level = zero;
    if first + i < p.length {
      let steps = divide(x[x_at(start + i)], scale);
      level = select(clamp(round(steps) + zero, 0.0, 255.0), 0.0, is_nan(steps));
    }
    word |= (u32(level) ^ 128u) << u32(8 * i);
  }
  out[4 + index] = word;
}
