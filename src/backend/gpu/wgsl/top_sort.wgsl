// Sorts runs of `p.span` elements, and keeps the first `p.kept` of each. An entry is a key and a position.
const LAST = 0xffffffffu;

var<workgroup> entries: array<vec2u, ENTRIES>;

// The best element has the least key. NaN is the largest element, and both zeros are equal.
fn key_of(bits: u32) -> u32 {
  let size = bits & 0x7fffffffu;
  let ordinary = select(0x80000000u + size, 0x80000000u - size, bits != size);
  let ascending = select(ordinary, LAST, size > 0x7f800000u);
  return select(ascending, ~ascending, p.largest != 0);
}

fn put_in_order(low: i32, high: i32) {
  let a = entries[low];
  let b = entries[high];
  if b.x < a.x || (b.x == a.x && b.y < a.y) {
    entries[low] = b;
    entries[high] = a;
  }
}

fn run(group: i32, thread: i32) {
  let first_run = group * (ENTRIES / p.span);
  for (var slot = thread; slot < ENTRIES; slot += THREADS) {
    let number = first_run + slot / p.span;
    let position = (number % p.runs) * p.span + slot % p.span;
    var key = LAST;
    if number < p.all_runs && position < p.length {
      key = key_of(x[row_at(number / p.runs) + position * p.step]);
    }
    entries[slot] = vec2u(key, u32(position));
  }

  // A bitonic network. The first comparisons of each size are mirrored, so that every part ascends.
  for (var size = 2; size <= p.span; size *= 2) {
    for (var reach = size / 2; reach > 0; reach /= 2) {
      workgroupBarrier();
      for (var pair = thread; pair < ENTRIES / 2; pair += THREADS) {
        let low = 2 * pair - (pair & (reach - 1));
        put_in_order(low, select(low + reach, low ^ (size - 1), 2 * reach == size));
      }
    }
  }
  workgroupBarrier();

  for (var slot = thread; slot < ENTRIES; slot += THREADS) {
    let number = first_run + slot / p.span;
    let rank = slot % p.span;
    if number < p.all_runs && rank < p.kept { out[number * p.kept + rank] = entries[slot]; }
  }
}
