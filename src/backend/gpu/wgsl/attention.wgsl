// A workgroup takes 16 queries of one head through the keys, 32 at a time, and rescales its sums whenever a larger
// score turns up: the score matrix never exists. Eight threads share a query. Depths are walked in chunks of 32, and
// a workgroup keeps CHUNKS chunks of the result.

// Nine vectors to a row of eight, so that threads which read different rows use different banks.
var<workgroup> tile: array<vec4f, 32 * 9>;
var<workgroup> by_query: array<vec4f, THREADS>;
var<workgroup> peaks: array<f32, THREADS>;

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

fn run(group: i32, thread: i32) {
  let part = group % p.parts;
  let pair = group / p.parts / p.blocks;
  let batch = pair / p.heads;
  let head = pair % p.heads;
  let key_head = head / p.heads_per_key;
  let row = thread / 8;
  let lane = thread % 8;
  let position = group / p.parts % p.blocks * 16 + row;
  let live = position < p.queries;

  var peak = LOWEST;
  var total = 0.0;
  var sums: array<vec4f, CHUNKS>;
  for (var first = 0; first < p.keys; first += 32) {
    var scores = vec4f();
    for (var depth = 0; depth < p.depth; depth += 32) {
      workgroupBarrier();
      by_query[thread] = read_query(vec4i(batch, head, position, depth + lane * 4));
      tile[row * 9 + lane] = read_key(vec4i(batch, key_head, first + row, depth + lane * 4));
      tile[(row + 16) * 9 + lane] = read_key(vec4i(batch, key_head, first + row + 16, depth + lane * 4));
      workgroupBarrier();
      for (var i = 0; i < 8; i++) {
        let at = lane * 9 + i;
        scores += by_query[row * 8 + i] * mat4x4f(tile[at], tile[at + 72], tile[at + 144], tile[at + 216]);
      }
    }

    let keys = first + lane + vec4i(0, 8, 16, 24);
    let real = keys < vec4i(p.keys);
    let line = vec3i(batch, head, min(position, p.queries - 1));
    scores = vec4f(
      adjusted(scores.x, vec4i(line, keys.x)),
      adjusted(scores.y, vec4i(line, keys.y)),
      adjusted(scores.z, vec4i(line, keys.z)),
      adjusted(scores.w, vec4i(line, keys.w)),
    );
    scores = select(vec4f(LOWEST), scores, real);
    peaks[thread] = max(max(scores.x, scores.y), max(scores.z, scores.w));
    workgroupBarrier();
    let before = peak;
    for (var i = 0; i < 8; i++) { peak = max(peak, peaks[row * 8 + i]); }
    let shrink = exponential(before - peak);
    let below = scores - peak;
    let weights = vec4f(exponential(below.x), exponential(below.y), exponential(below.z), exponential(below.w));
    by_query[thread] = select(vec4f(), weights * p.headroom, real);
    total *= shrink;

    for (var chunk = 0; chunk < CHUNKS; chunk++) {
      let depth = (part * CHUNKS + chunk) * 32 + lane * 4;
      workgroupBarrier();
      tile[row * 9 + lane] = read_value(vec4i(batch, key_head, first + row, depth));
      tile[(row + 16) * 9 + lane] = read_value(vec4i(batch, key_head, first + row + 16, depth));
      workgroupBarrier();
      var sum = sums[chunk] * shrink;
      for (var i = 0; i < 8; i++) {
        let at = i * 9 + lane;
        let shares = by_query[row * 8 + i];
        sum += mat4x4f(tile[at], tile[at + 72], tile[at + 144], tile[at + 216]) * shares;
        if chunk == 0 { total += dot(shares, vec4f(1.0)); }
      }
      sums[chunk] = sum;
    }
  }

  if !live { return; }
  let start = ((batch * p.queries + position) * p.heads + head) * p.value_depth;
  for (var chunk = 0; chunk < CHUNKS; chunk++) {
    let depth = (part * CHUNKS + chunk) * 32 + lane * 4;
    for (var i = 0; i < min(4, p.value_depth - depth); i++) { out[start + depth + i] = sums[chunk][i] / total; }
  }
}
