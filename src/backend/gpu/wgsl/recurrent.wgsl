// `out` holds the states after each step, so a step reads there what the one before it wrote. The cell supplies
// `advance(me, half)`, where `half` counts the passes of one step.
struct Element { step: i32, sequence: i32, unit: i32 }

fn state_at(state: i32, step: i32, sequence: i32, unit: i32) -> i32 {
  return ((state * p.steps + step) * p.batch + sequence) * p.size + unit;
}

fn hidden_before(me: Element, unit: i32) -> f32 {
  if me.step == 0 { return initial_h_of(me.sequence * p.size + unit); }
  return out[state_at(0, me.step - 1, me.sequence, unit)];
}

// The input's share of the gate, or the candidate, at this position.
fn from_input(me: Element, position: i32) -> f32 {
  return projected[projected_at((me.step * p.batch + me.sequence) * p.width + position * p.size + me.unit)];
}

fn candidate_weight(me: Element, row: i32) -> f32 { return candidate_weights[row * p.candidate_pitch + me.unit]; }

fn run(group: i32, thread: i32) {
  let unit = group % p.parts * THREADS + thread;
  for (var turn = p.first_pass; turn < p.end_pass; turn++) {
    if unit < p.size { advance(Element(turn / PASSES, group / p.parts, unit), turn % PASSES); }
    storageBarrier();
  }
}
