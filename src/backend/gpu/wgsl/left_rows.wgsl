fn row_of(batch: i32, row: i32) -> vec3i { return vec3i(row_at(batch * p.rows + row), 0, 0); }
fn tap_of(quad: i32) -> vec4i { return vec4i(quad * 4 * p.depth_step, 0, 0, p.depth - quad * 4); }
fn read_left(row: vec3i, tap: vec4i) -> vec4<Word> { return gather(row.x + tap.x, tap.w); }
