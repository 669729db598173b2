// Each piece of a head has a record: its largest score, and relative to that its total weight and its mixed values.
fn element(index: i32) {
  let size = p.value_depth + 2;
  let first = index / p.value_depth * p.pieces * size;
  let end = first + p.pieces * size;
  var peak = LOWEST;
  for (var at = first; at < end; at += size) { peak = max(peak, records[at]); }
  var sum = 0.0;
  var total = 0.0;
  for (var at = first; at < end; at += size) {
    let shrink = exponential(records[at] - peak);
    total += records[at + 1] * shrink;
    sum += records[at + 2 + index % p.value_depth] * shrink;
  }
  out[index] = mean_of(sum, total);
}
