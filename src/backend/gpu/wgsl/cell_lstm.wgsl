fn cell_before(me: Element) -> f32 {
  if me.step == 0 { return initial_c_of(me.sequence * p.size + me.unit); }
  return out[state_at(1, me.step - 1, me.sequence, me.unit)];
}

fn open_gate(me: Element, position: i32, from_hidden: f32, cell: f32) -> f32 {
  var sum = from_input(me, position) + from_hidden;
  if PEEPHOLES != 0 { sum += peepholes_of(position * p.size + me.unit) * cell; }
  return activate_f(sum);
}

fn advance(me: Element, half: i32) {
  // The input, output and forget gates, and the candidate.
  var sums = vec4f();
  for (var row = 0; row < p.size; row++) {
    let at = row * p.gate_pitch + me.unit;
    let gates = vec3f(gate_weights[at], gate_weights[at + p.size], gate_weights[at + 2 * p.size]);
    sums += hidden_before(me, row) * vec4f(gates, candidate_weight(me, row));
  }
  let before = cell_before(me);
  let input_gate = open_gate(me, 0, sums.x, before);
  var forget_gate = 1.0 - input_gate;
  if INPUT_FORGET == 0 { forget_gate = open_gate(me, 2, sums.z, before); }
  let cell = forget_gate * before + input_gate * activate_g(from_input(me, 3) + sums.w);
  out[state_at(0, me.step, me.sequence, me.unit)] = open_gate(me, 1, sums.y, cell) * activate_h(cell);
  out[state_at(1, me.step, me.sequence, me.unit)] = cell;
}
