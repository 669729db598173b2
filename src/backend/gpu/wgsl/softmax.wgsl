// A partial result is the largest element, and the sum of the exponentials relative to it.
fn merge(a: vec2f, b: vec2f) -> vec2f {
  let peak = max(a.x, b.x);
  return vec2f(peak, a.y * exponential(a.x - peak) + b.y * exponential(b.x - peak));
}

fn run(group: i32, thread: i32) {
  let me = member(group, thread);
  let start = row_at(me.row);
  var peak = LOWEST;
  for (var i = me.lane; i < p.length; i += p.lanes) { peak = max(peak, x[start + item_at(i)]); }
  var sum = 0.0;
  for (var i = me.lane; i < p.length; i += p.lanes) { sum += exponential(x[start + item_at(i)] - peak); }
  let all = combine(me, vec2f(peak, sum));
  if !me.live { return; }
  for (var i = me.lane; i < p.length; i += p.lanes) {
    out[me.row * p.length + i] = exponential(x[start + item_at(i)] - all.x) / all.y;
  }
}
