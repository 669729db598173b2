fn merge(a: vec2f, b: vec2f) -> vec2f { return a + b; }

fn run(group: i32, thread: i32) {
  let me = member(group, thread);
  let start = row_at(me.row);
  var mean = 0.0;
  if CENTERED != 0 {
    for (var i = me.lane; i < p.length; i += p.lanes) { mean += x[start + item_at(i)]; }
    mean = combine(me, vec2f(mean)).x / f32(p.length);
  }
  var squares = 0.0;
  for (var i = me.lane; i < p.length; i += p.lanes) {
    let deviation = x[start + item_at(i)] - mean;
    squares += deviation * deviation;
  }
  let factor = inverseSqrt(combine(me, vec2f(squares)).x / f32(p.length) + p.epsilon);
  if !me.live { return; }
  for (var i = me.lane; i < p.length; i += p.lanes) {
    out[me.row * p.length + i] = (x[start + item_at(i)] - mean) * factor * scale_of(i) + bias_of(i);
  }
}
