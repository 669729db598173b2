alias Word = f32;
alias Sum = vec4f;

fn blank() -> f32 { return 0.0; }
fn join(a: Sum, b: Sum) -> Sum { return a + b; }
fn value_of(sum: Sum, column: i32) -> vec4f { return sum; }

fn multiply(sum: Sum, a: vec4f, b: Quad) -> Sum {
  return fma(vec4f(a.w), b[3], fma(vec4f(a.z), b[2], fma(vec4f(a.y), b[1], fma(vec4f(a.x), b[0], sum))));
}
