// Pairs are (height, width). `p.steps` holds the strides of the input's batch, channels, height and width.

// For a row of the channels-last result: where its image starts, and the corner of its window.
fn window_of(row: i32) -> vec3i {
  let line = row / p.grid.y;
  let corner = vec2i(line % p.grid.x, row % p.grid.y) * p.strides - p.before;
  return vec3i(p.start + line / p.grid.x * p.steps.x, corner);
}

fn inside(point: vec2i) -> bool { return all(vec2u(point) < vec2u(p.size)); }
