// For one query, as in a step of a decoder. A workgroup takes one piece of one head's keys. Its threads first take a key
// each, and then share the values: 16 threads across 64 elements of depth, and SLICES of them down the keys.
alias Share = f32;

const SLICES = THREADS / 16;

var<workgroup> weights: array<f32, MOST_KEYS>;
var<workgroup> mixed: array<vec4f, THREADS>;
var<workgroup> totals: array<f32, SLICES>;

fn merge(a: f32, b: f32) -> f32 { return max(a, b); }

fn score_of(batch: i32, head: i32, position: i32) -> f32 {
  var products = vec4f();
  for (var depth = 0; depth < p.depth; depth += 4) {
    let wanted = read_query(vec4i(batch, head, 0, depth));
    products = fma(wanted, read_key(vec4i(batch, head / p.heads_per_key, position, depth)), products);
  }
  return adjusted(dot(products, vec4f(1.0)), vec4i(batch, head, 0, position));
}

// Of several pieces, each leaves a record for `attention_join.wgsl`.
fn give(group: i32, depth: i32, sum: f32, total: f32, peak: f32) {
  if p.pieces == 1 {
    out[group * p.value_depth + depth] = mean_of(sum, total);
    return;
  }
  let record = group * (p.value_depth + 2);
  out[record + 2 + depth] = sum;
  if depth == 0 {
    out[record] = peak;
    out[record + 1] = total;
  }
}

fn run(group: i32, thread: i32) {
  let pair = group / p.pieces;
  let batch = pair / p.heads;
  let head = pair % p.heads;
  let piece = (group % p.pieces + vec2i(0, 1)) * p.piece_keys;
  let span = span_of(batch, 0);
  let first = max(piece.x, span.x);
  let count = min(piece.y, span.y) - first;

  var highest = LOWEST;
  for (var i = thread; i < count; i += THREADS) {
    weights[i] = score_of(batch, head, first + i);
    highest = max(highest, weights[i]);
  }
  let peak = merge_team(Team(THREADS, 1), highest);
  for (var i = thread; i < count; i += THREADS) { weights[i] = exponential(weights[i] - peak) * p.headroom; }

  for (var start = 0; start < p.value_depth; start += 64) {
    workgroupBarrier();
    var sum = vec4f();
    var total = 0.0;
    for (var i = thread / 16; i < count; i += SLICES) {
      sum += weights[i] * read_value(vec4i(batch, head / p.heads_per_key, first + i, start + thread % 16 * 4));
      total += weights[i];
    }
    mixed[thread] = sum;
    if thread % 16 == 0 { totals[thread / 16] = total; }
    workgroupBarrier();

    if thread < min(64, p.value_depth - start) {
      var both = vec2f();
      for (var slice = 0; slice < SLICES; slice++) { both += vec2f(mixed[slice * 16 + thread / 4][thread % 4], totals[slice]); }
      give(group, start + thread, both.x, both.y, peak);
    }
  }
}
