alias Weight = Word;

fn read_right(start: i32, quad: i32, lane: i32) -> Quad {
  let at = start + quad * 4 * p.lanes + lane;
  return Quad(
    bitcast<vec4<Word>>(weights[at]),
    bitcast<vec4<Word>>(weights[at + p.lanes]),
    bitcast<vec4<Word>>(weights[at + 2 * p.lanes]),
    bitcast<vec4<Word>>(weights[at + 3 * p.lanes]),
  );
}
