// One thread for each output, for filters whose groups are too narrow to tile. The weights are
// [height, width, inputs / groups, outputs], so neighbouring threads read neighbouring words.
fn element(index: i32) {
  let channel = index % p.outputs;
  let window = window_of(index / p.outputs);
  let first = channel / p.per_group * p.depth;
  var sum: Sum;
  for (var y = 0; y < p.kernel.x; y++) {
    for (var x = 0; x < p.kernel.y; x++) {
      let point = window.yz + vec2i(y, x) * p.dilations;
      if !inside(point) { continue; }
      let pixel = window.x + dot(point, p.steps.zw);
      let tap = (y * p.kernel.y + x) * p.depth;
      for (var i = 0; i < p.depth; i++) { sum += product(pixel, first + i, (tap + i) * p.outputs + channel, channel); }
    }
  }
  out[index] = program(index, value_of(sum, channel) + bias_of(channel));
}
