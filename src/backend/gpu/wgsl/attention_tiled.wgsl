// A workgroup takes 16 queries of one head through the keys, 32 at a time, and rescales its sums whenever a larger
// score turns up: the score matrix never exists. Eight threads share a query. Depths are walked in chunks of 32, and
// a workgroup keeps CHUNKS chunks of the result.

// Nine vectors to a row of eight, so that threads which read different rows use different banks.
var<workgroup> tile: array<vec4f, 32 * 9>;
var<workgroup> by_query: array<vec4f, THREADS>;
var<workgroup> peaks: array<f32, THREADS>;

fn run(group: i32, thread: i32) {
  let part = group % p.parts;
  let pair = group / p.parts / p.blocks;
  let batch = pair / p.heads;
  let head = pair % p.heads;
  let key_head = head / p.heads_per_key;
  let row = thread / 8;
  let lane = thread % 8;
  let first_query = group / p.parts % p.blocks * 16;
  let position = first_query + row;
  let live = position < p.queries;

  // The keys that this query sees, and those that any of the workgroup's does.
  let span = span_of(batch, min(position, p.queries - 1));
  var reach = vec2i(p.keys, 0);
  for (var other = first_query; other < min(first_query + 16, p.queries); other++) {
    let seen = span_of(batch, other);
    reach = vec2i(min(reach.x, seen.x), max(reach.y, seen.y));
  }

  var peak = LOWEST;
  var total = 0.0;
  var sums: array<vec4f, CHUNKS>;
  for (var first = reach.x; first < reach.y; first += 32) {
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
    let real = (vec4i(span.x) <= keys) & (keys < vec4i(span.y));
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
    for (var i = 0; i < min(4, p.value_depth - depth); i++) { out[start + depth + i] = mean_of(sums[chunk][i], total); }
  }
}
