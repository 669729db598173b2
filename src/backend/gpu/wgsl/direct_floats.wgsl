alias Word = f32;
alias Sum = f32;

fn product(pixel: i32, input: i32, weight: i32, channel: i32) -> f32 {
  return x[pixel + input * p.steps.y] * weights[weight];
}

fn value_of(sum: f32, channel: i32) -> f32 { return sum; }
