// A thread sums one block of a row. It gives the block's total, or else each running sum, on top of the block's carry.
fn element(index: i32) {
  let row = select(index / p.blocks, index % p.rows, p.rows_adjacent != 0);
  let block = select(index % p.blocks, index / p.rows, p.rows_adjacent != 0);
  let source = x_at(row);
  let destination = to_at(row);
  var carry = 0.0;
  if p.has_carries != 0 { carry = carries[row * p.blocks + block]; }
  var sum = 0.0;
  for (var i = block * BLOCK; i < min((block + 1) * BLOCK, p.length); i++) {
    let next = sum + x[source + i * p.step];
    if p.gives_totals == 0 { out[destination + i * p.out_step] = carry + select(next, sum, p.exclusive != 0); }
    sum = next;
  }
  if p.gives_totals != 0 { out[row * p.blocks + block] = sum; }
}
