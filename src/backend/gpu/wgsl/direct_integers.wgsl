// `x` starts with its scale and zero point, and `weights` with a scale and a zero point for each output.
alias Word = i32;
alias Sum = i32;

fn byte(word: i32, index: i32) -> i32 { return extractBits(word, u32(index & 3) * 8u, 8u); }

fn product(pixel: i32, input: i32, weight: i32, channel: i32) -> i32 {
  let stored = byte(weights[2 * p.outputs + (weight >> 2u)], weight);
  return (byte(x[pixel + (input >> 2u)], input) - x[1]) * (stored - weights[2 * channel + 1]);
}

fn value_of(sum: i32, channel: i32) -> f32 {
  return f32(sum) * (bitcast<f32>(x[0]) * bitcast<f32>(weights[2 * channel]));
}
