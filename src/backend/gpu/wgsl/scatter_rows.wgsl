// Each update has a link: its row if it is the first for that row, and the next update for the same row. Either may be -1.
fn element(index: i32) {
  let column = index % p.width;
  var update = index / p.width;
  let row = links[update].x;
  if row < 0 { return; }
  var total = out[row * p.width + column];
  for (; update >= 0; update = links[update].y) { total = program(update * p.width + column, total); }
  out[row * p.width + column] = total;
}
