// The rows are a convolution's windows, read in place. Depth runs over the taps, each with its channels padded to quads.
fn row_of(group: i32, row: i32) -> vec3i { return window_of(row) + vec3i(group * p.depth * p.depth_step, 0, 0); }

fn tap_of(quad: i32) -> vec4i {
  let per_tap = u32(p.depth + 3) / 4u;
  let tap = u32(quad) / per_tap;
  let channel = i32(u32(quad) % per_tap) * 4;
  let reach = vec2i(vec2u(tap / u32(p.kernel.y), tap % u32(p.kernel.y))) * p.dilations;
  return vec4i(channel * p.depth_step, reach, select(0, p.depth - channel, quad < p.quads));
}

fn read_left(row: vec3i, tap: vec4i) -> vec4<Word> {
  let point = row.yz + tap.yz;
  return gather(row.x + tap.x + dot(point, p.steps.zw), select(0, tap.w, inside(point)));
}
