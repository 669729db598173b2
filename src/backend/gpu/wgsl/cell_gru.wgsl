// With one pass, the reset gate follows the product: `linear_before_reset`. With two, the first leaves the update
// gate and the reset state behind the states, and the second multiplies that.
fn update_at(me: Element) -> i32 { return state_at(1, 0, me.sequence, me.unit); }
fn reset_state_at(me: Element, unit: i32) -> i32 { return state_at(1, 1, me.sequence, unit); }

fn finish_step(me: Element, update: f32, recalled: f32) {
  let candidate = activate_g(from_input(me, 2) + recalled);
  out[state_at(0, me.step, me.sequence, me.unit)] = (1.0 - update) * candidate + update * hidden_before(me, me.unit);
}

fn advance(me: Element, half: i32) {
  var product = 0.0;
  if half == 1 {
    for (var row = 0; row < p.size; row++) { product += out[reset_state_at(me, row)] * candidate_weight(me, row); }
    finish_step(me, out[update_at(me)], product);
    return;
  }

  var sums = vec2f();
  for (var row = 0; row < p.size; row++) {
    let hidden = hidden_before(me, row);
    let at = row * p.gate_pitch + me.unit;
    sums += hidden * vec2f(gate_weights[at], gate_weights[at + p.size]);
    if PASSES == 1 { product += hidden * candidate_weight(me, row); }
  }
  let update = activate_f(from_input(me, 0) + sums.x);
  let reset = activate_f(from_input(me, 1) + sums.y);
  if PASSES == 1 {
    finish_step(me, update, reset * (product + reset_bias_of(me.unit)));
  } else {
    out[update_at(me)] = update;
    out[reset_state_at(me, me.unit)] = reset * hidden_before(me, me.unit);
  }
}
