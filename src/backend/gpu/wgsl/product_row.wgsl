// For one row times block weights, which is bound by memory. A workgroup makes 4 lanes, whose words lie side by side, and
// the threads of a lane take runs of its depth in turn. So each word is read once, and each scale once for a run.
alias Share = Sum;

const QUADS_PER_WORD = 8 / BITS;
// In quads. It divides the block.
const RUN = min(BLOCK & -BLOCK, 32) / 4;

fn merge(a: Sum, b: Sum) -> Sum { return join(a, b); }

fn run(group: i32, thread: i32) {
  let team = Team(THREADS / 4, 4);
  let lane = group * 4 + (thread & 3);
  let real_lane = min(lane, p.lanes - 1);
  let row = row_of(0, 0);

  var sum = Sum();
  for (var first = lane_in(team) * RUN; first < p.quads; first += team.lanes * RUN) {
    let levels = levels_of(first, real_lane);
    for (var quad = first; quad < min(first + RUN, p.quads); quad += QUADS_PER_WORD) {
      let words = weights[quad / QUADS_PER_WORD * p.lanes + real_lane];
      for (var part = 0; part < QUADS_PER_WORD; part++) {
        if quad + part < p.quads {
          sum = multiply(sum, read_left(row, tap_of(quad + part)), widen(words >> vec4u(u32(part * BITS * 4)), levels));
        }
      }
    }
  }
  sum = merge_team(team, sum);
  if thread < 4 { store(0, 0, lane, sum); }
}
