// A word is four signed bytes. With `a` the activations and `w` the weights, the exact sum is
// Σ a·w - zero(a) · Σ w - zero(w) · Σ (a - zero(a)). `x` starts with the activations' scale and zero point, and three
// rows follow the weights: their scales, zero points and Σ w.
alias Word = u32;
struct Sum { products: vec4i, row: i32 }

const ONES = 0x01010101u;

fn zero_point() -> i32 { return bitcast<i32>(x[0].y); }
fn blank() -> u32 { return (x[0].y & 255u) * ONES; }
fn join(a: Sum, b: Sum) -> Sum { return Sum(a.products + b.products, a.row + b.row); }

fn dots(a: u32, b: vec4u) -> vec4i {
  return vec4i(dot4I8Packed(a, b.x), dot4I8Packed(a, b.y), dot4I8Packed(a, b.z), dot4I8Packed(a, b.w));
}

fn multiply(sum: Sum, a: vec4u, b: Quad) -> Sum {
  var row = sum.row;
  if ASYMMETRIC != 0 { row += dot(dots(ONES, a), vec4i(1)) - 16 * zero_point(); }
  return Sum(sum.products + dots(a.x, b[0]) + dots(a.y, b[1]) + dots(a.z, b[2]) + dots(a.w, b[3]), row);
}

fn value_of(sum: Sum, column: i32) -> vec4f {
  let at = column + p.quads * 4 * p.lanes;
  let zeros = bitcast<vec4i>(weights[at + p.lanes]);
  let exact = sum.products - zero_point() * bitcast<vec4i>(weights[at + 2 * p.lanes]) - zeros * sum.row;
  return vec4f(exact) * (bitcast<f32>(x[0].x) * bitcast<vec4f>(weights[at]));
}
