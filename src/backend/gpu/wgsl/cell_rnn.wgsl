fn advance(me: Element, half: i32) {
  var sum = 0.0;
  for (var row = 0; row < p.size; row++) { sum += hidden_before(me, row) * candidate_weight(me, row); }
  out[state_at(0, me.step, me.sequence, me.unit)] = activate_f(from_input(me, 0) + sum);
}
