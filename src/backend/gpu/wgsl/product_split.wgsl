// For products with too few tiles to fill a GPU. A workgroup makes 4 rows of 4 lanes, and 16 threads share each
// lane's depth.

// It starts as zeros. SwiftShader compiles a store for each word of that, so a shader's workgroup memory is kept small.
var<workgroup> shares: array<Sum, THREADS>;

fn pick(row: i32, s0: Sum, s1: Sum, s2: Sum, s3: Sum) -> Sum {
  switch row {
    case 0: { return s0; }
    case 1: { return s1; }
    case 2: { return s2; }
    default: { return s3; }
  }
}

fn run(group: i32, thread: i32) {
  let wide = (p.lanes + 3) / 4;
  let high = (p.rows + 3) / 4;
  let batch = group / wide / high;
  let top = group / wide % high * 4;
  let lane = group % wide * 4 + (thread & 3);
  let right = right_of(batch);
  let rows = min(top + vec4i(0, 1, 2, 3), vec4i(p.rows - 1));
  let r0 = row_of(batch, rows.x);
  let r1 = row_of(batch, rows.y);
  let r2 = row_of(batch, rows.z);
  let r3 = row_of(batch, rows.w);

  var s0: Sum; var s1: Sum; var s2: Sum; var s3: Sum;
  for (var quad = thread >> 2u; quad < p.quads; quad += THREADS / 4) {
    let b = read_right(right, quad, min(lane, p.lanes - 1));
    let tap = tap_of(quad);
    s0 = multiply(s0, read_left(r0, tap), b);
    s1 = multiply(s1, read_left(r1, tap), b);
    s2 = multiply(s2, read_left(r2, tap), b);
    s3 = multiply(s3, read_left(r3, tap), b);
  }

  // Each run of 16 threads sums into 4 rows of 4 lanes. In a turn, the threads of one lane all take different rows.
  for (var turn = 0; turn < 4; turn++) {
    let row = ((thread >> 2u) + turn) & 3;
    let at = (thread & ~12) + row * 4;
    shares[at] = join(shares[at], pick(row, s0, s1, s2, s3));
    workgroupBarrier();
  }

  if thread >= 16 { return; }
  var sum: Sum;
  for (var i = thread; i < THREADS; i += 16) { sum = join(sum, shares[i]); }
  store(batch, top + (thread >> 2u), lane, sum);
}
