// A partial result is a value and its position, or for RANGE the least and the greatest value.
const SUM = 0;
const PRODUCT = 1;
const MAX = 2;
const MIN = 3;
const ARG_MAX = 4;
const RANGE = 5;

fn merge(a: vec2f, b: vec2f) -> vec2f {
  switch MODE {
    case SUM: { return a + b; }
    case PRODUCT: { return a * b; }
    case MAX: { return vec2f(larger(a.x, b.x)); }
    case MIN: { return vec2f(smaller(a.x, b.x)); }
    case ARG_MAX: { return select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y)); }
    default: { return vec2f(smaller(a.x, b.x), larger(a.y, b.y)); }
  }
}

fn neutral() -> vec2f {
  switch MODE {
    case PRODUCT: { return vec2f(1.0); }
    case MAX, ARG_MAX: { return vec2f(-infinity(), infinity()); }
    case MIN: { return vec2f(infinity()); }
    default: { return vec2f(0.0); }
  }
}

// A long row is cut into `p.pieces`, each with a result of its own.
fn run(group: i32, thread: i32) {
  let piece = group % p.pieces;
  let me = member(group / p.pieces, thread);
  let start = row_at(me.row);
  var share = neutral();
  for (var i = piece * p.lanes + me.lane; i < p.length; i += p.pieces * p.lanes) {
    var found = vec2f(x[start + item_at(i)]);
    if MODE == ARG_MAX { found = vec2f(select(found.x, -infinity(), is_nan(found.x)), f32(i)); }
    share = merge(share, found);
  }
  let result = combine(me, share);
  if !me.live || me.lane != 0 { return; }
  let at = me.row * p.pieces + piece;
  switch MODE {
    case SUM: { out[at] = divide(result.x, p.divisor); }
    case ARG_MAX: { out[at] = result.y; }
    case RANGE: {
      out[2 * at] = result.x;
      out[2 * at + 1] = result.y;
    }
    default: { out[at] = result.x; }
  }
}
