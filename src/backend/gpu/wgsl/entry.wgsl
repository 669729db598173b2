@group(0) @binding(0) var<uniform> p: Uniforms;

var<private> invocation: Invocation;

// A grid's side is limited, so a long line of workgroups is folded into rows.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, given: Invocation) {
  invocation = given;
  let group = i32(id.y * grid.x + id.x);
  if group < p.groups { run(group, i32(given.thread)); }
}
