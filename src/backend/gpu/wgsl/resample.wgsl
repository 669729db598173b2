// A tap is an index and the bits of its weight.
fn element(index: i32) {
  let start = x_at(index);
  let first = index / p.inner % p.size * p.per_output;
  var sum = 0.0;
  for (var i = 0; i < p.per_output; i++) {
    let tap = taps[first + i];
    sum += bitcast<f32>(tap.y) * x[start + tap.x * p.step];
  }
  out[index] = sum;
}
