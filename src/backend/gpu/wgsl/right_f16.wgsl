// The weights stay float16 as far as their product, which halves their tile. A vector is two rows of two columns.
alias Weight = f16;

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let upper = 2 * (start + quad * 2 * p.lanes + lane);
  let lower = upper + 2 * p.lanes;
  let a = weights[upper];
  let b = weights[upper + 1];
  let c = weights[lower];
  let d = weights[lower + 1];
  return Quad(vec4(a.xz, b.xz), vec4(a.yw, b.yw), vec4(c.xz, d.xz), vec4(c.yw, d.yw));
}
