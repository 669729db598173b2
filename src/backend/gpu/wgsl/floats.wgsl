alias Word = f32;
alias Sum = vec4f;

fn blank() -> f32 { return 0.0; }
fn join(a: Sum, b: Sum) -> Sum { return a + b; }
fn value_of(sum: Sum, column: i32) -> vec4f { return sum; }

fn multiply(sum: Sum, a: vec4f, b: Quad) -> Sum {
  var result = fma(vec4f(a.x), vec4f(b[0]), sum);
  result = fma(vec4f(a.y), vec4f(b[1]), result);
  result = fma(vec4f(a.z), vec4f(b[2]), result);
  return fma(vec4f(a.w), vec4f(b[3]), result);
}
