// A workgroup makes 64 rows of LANES lanes, staging 16 words of depth at a time. Each thread keeps 8 × 4 sums.
var<workgroup> rows: array<vec3i, 64>;
var<workgroup> left_tile: array<vec4<Word>, 64 * 4>;
var<workgroup> right_tile: array<vec4<Weight>, 16 * LANES>;

// The vectors of the left tile that each thread fetches.
const LEFTS = (256 + THREADS - 1) / THREADS;

fn run(group: i32, thread: i32) {
  let wide = (p.lanes + LANES - 1) / LANES;
  let high = (p.rows + 63) / 64;
  let batch = group / wide / high;
  let top = group / wide % high * 64;
  let across = thread % LANES;
  let down = thread / LANES;
  let lane = group % wide * LANES + across;
  let right = right_of(batch);
  for (var i = thread; i < 64; i += THREADS) { rows[i] = row_of(batch, min(top + i, p.rows - 1)); }

  // Named, because some compilers keep an array in memory.
  var s0: Sum; var s1: Sum; var s2: Sum; var s3: Sum; var s4: Sum; var s5: Sum; var s6: Sum; var s7: Sum;
  workgroupBarrier();
  // Each turn asks for the next tiles before it multiplies the last, which hides the memory's latency.
  for (var quad = 0; quad < p.quads + 4; quad += 4) {
    let tap = tap_of(quad + (thread & 3));
    var lefts: array<vec4<Word>, LEFTS>;
    for (var i = 0; i < LEFTS; i++) { lefts[i] = read_left(rows[min(thread + i * THREADS, 255) >> 2u], tap); }
    // Without an initialiser, Chromium 156 leaves the last turn's words here.
    var words = Quad();
    if down < 4 && quad + down < p.quads { words = read_right(right, quad + down, min(lane, p.lanes - 1)); }

    if quad > 0 {
      for (var i = 0; i < 4; i++) {
        let at = i * 4 * LANES + across;
        let b = Quad(right_tile[at], right_tile[at + LANES], right_tile[at + 2 * LANES], right_tile[at + 3 * LANES]);
        let a = down * 4 + i;
        s0 = multiply(s0, left_tile[a], b);
        s1 = multiply(s1, left_tile[a + 32], b);
        s2 = multiply(s2, left_tile[a + 64], b);
        s3 = multiply(s3, left_tile[a + 96], b);
        s4 = multiply(s4, left_tile[a + 128], b);
        s5 = multiply(s5, left_tile[a + 160], b);
        s6 = multiply(s6, left_tile[a + 192], b);
        s7 = multiply(s7, left_tile[a + 224], b);
      }
    }

    workgroupBarrier();
    for (var i = 0; i < LEFTS; i++) {
      if thread + i * THREADS < 256 { left_tile[thread + i * THREADS] = lefts[i]; }
    }
    if down < 4 {
      let at = down * 4 * LANES + across;
      right_tile[at] = words[0];
      right_tile[at + LANES] = words[1];
      right_tile[at + 2 * LANES] = words[2];
      right_tile[at + 3 * LANES] = words[3];
    }
    workgroupBarrier();
  }

  var sums = array(s0, s1, s2, s3, s4, s5, s6, s7);
  for (var i = 0; top + down + i * 8 < min(top + 64, p.rows); i++) { store(batch, top + down + i * 8, lane, sums[i]); }
}
