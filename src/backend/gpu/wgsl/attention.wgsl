// What both forms of attention share: reading the operands, and adjusting a score.
// `span_of(batch, query)` gives the start and the end of the keys that a query sees.

fn positions(start: i32, steps: vec4i, place: vec4i, depth: i32) -> vec4i {
  return start + dot(steps.xyz, place.xyz) + min(place.w + vec4i(0, 1, 2, 3), vec4i(depth - 1)) * steps.w;
}

fn within(values: vec4f, place: vec4i, rows: i32, depth: i32) -> vec4f {
  return select(vec4f(), values, (place.w + vec4i(0, 1, 2, 3) < vec4i(depth)) & vec4<bool>(place.z < rows));
}

fn read_query(place: vec4i) -> vec4f {
  let at = positions(p.query_start, p.query_steps, place, p.depth);
  return within(vec4f(query[at.x], query[at.y], query[at.z], query[at.w]) * p.query_scale, place, p.queries, p.depth);
}

fn read_key(place: vec4i) -> vec4f {
  let at = positions(p.key_start, p.key_steps, place, p.depth);
  return within(vec4f(key[at.x], key[at.y], key[at.z], key[at.w]), place, p.keys, p.depth);
}

fn read_value(place: vec4i) -> vec4f {
  let at = positions(p.value_start, p.value_steps, place, p.value_depth);
  return within(vec4f(value[at.x], value[at.y], value[at.z], value[at.w]), place, p.keys, p.value_depth);
}

// As numbered in attention.rs.
const ADD = 1;
const MULTIPLY = 2;
const DIVIDE = 3;
const REPLACE_WHERE = 4;
const REPLACE_UNLESS = 5;

fn adjust(kind: i32, score: f32, operand: f32, fill: f32) -> f32 {
  switch kind {
    case ADD: { return score + operand; }
    case MULTIPLY: { return score * operand; }
    case DIVIDE: { return score / operand; }
    case REPLACE_WHERE: { return select(score, fill, operand != 0.0); }
    case REPLACE_UNLESS: { return select(fill, score, operand != 0.0); }
    default: { return score; }
  }
}

fn adjusted(product: f32, place: vec4i) -> f32 {
  var score = product * p.scale;
  score = adjust(KIND0, score, operand0_of(dot(p.steps0, place)), p.fill0);
  score = adjust(KIND1, score, operand1_of(dot(p.steps1, place)), p.fill1);
  score = adjust(KIND2, score, operand2_of(dot(p.steps2, place)), p.fill2);
  return adjust(KIND3, score, operand3_of(dot(p.steps3, place)), p.fill3);
}
