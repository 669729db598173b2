fn widen(words: vec4u) -> mat2x4f {
  let pairs = mat4x2f(unpack2x16float(words.x), unpack2x16float(words.y), unpack2x16float(words.z), unpack2x16float(words.w));
  return transpose(pairs);
}

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let at = start + quad * 2 * p.lanes + lane;
  let first = widen(weights[at]);
  let second = widen(weights[at + p.lanes]);
  return Quad(first[0], first[1], second[0], second[1]);
}
