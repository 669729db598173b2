// A partial result is a value and its position, or for RANGE the least and the greatest value.
const SUM = 0;
const PRODUCT = 1;
const MAX = 2;
const MIN = 3;
const ARG_MAX = 4;
const RANGE = 5;
const BEST_PIECE = 6;

// A NaN counts as the largest value, and of equal ones the first wins.
fn outranks(a: vec2f, b: vec2f) -> bool {
  if is_nan(a.x) != is_nan(b.x) { return is_nan(a.x); }
  if is_nan(a.x) || a.x == b.x { return a.y < b.y; }
  return a.x > b.x;
}

fn merge(a: vec2f, b: vec2f) -> vec2f {
  switch MODE {
    case SUM: { return a + b; }
    case PRODUCT: { return a * b; }
    case MAX: { return vec2f(larger(a.x, b.x)); }
    case MIN: { return vec2f(smaller(a.x, b.x)); }
    case ARG_MAX, BEST_PIECE: { return select(a, b, outranks(b, a)); }
    default: { return vec2f(smaller(a.x, b.x), larger(a.y, b.y)); }
  }
}

fn neutral() -> vec2f {
  switch MODE {
    case PRODUCT: { return vec2f(1.0); }
    case MAX, ARG_MAX, BEST_PIECE: { return vec2f(-infinity(), infinity()); }
    case MIN: { return vec2f(infinity()); }
    default: { return vec2f(0.0); }
  }
}

// As the kernels' function of this name.
fn encode_position(position: u32) -> f32 {
  let dense = min(position, 1u << 24u);
  return bitcast<f32>(bitcast<u32>(f32(dense)) + position - dense);
}

// A long row is cut into `p.pieces`, each with a result of its own.
fn run(group: i32, thread: i32) {
  let piece = group % p.pieces;
  let me = member(group / p.pieces, thread);
  let start = row_at(me.row);
  var share = neutral();
  for (var i = piece * p.lanes + me.lane; i < p.length; i += p.pieces * p.lanes) {
    var found = vec2f(x[start + item_at(i)]);
    if MODE == ARG_MAX { found.y = encode_position(u32(i)); }
    if MODE == BEST_PIECE { found.y = x[start + item_at(i) + 1]; }
    share = merge(share, found);
  }
  let result = combine(me, share);
  if !me.live || me.lane != 0 { return; }
  let at = me.row * p.pieces + piece;
  if MODE == RANGE || (MODE == ARG_MAX && p.pieces > 1) {
    out[2 * at] = result.x;
    out[2 * at + 1] = result.y;
    return;
  }
  switch MODE {
    case SUM: { out[at] = divide(result.x, p.divisor); }
    case ARG_MAX, BEST_PIECE: { out[at] = result.y; }
    default: { out[at] = result.x; }
  }
}
