// `p.lanes` threads share each row. The kernel supplies `merge`, which joins two of their partial results.
var<workgroup> shares: array<vec2f, THREADS>;

struct Member { row: i32, lane: i32, first: i32, live: bool }

// Neighbouring threads take neighbouring rows where it is the rows that are adjacent in memory.
fn member(group: i32, thread: i32) -> Member {
  let teams = THREADS / p.lanes;
  let team = select(thread / p.lanes, thread % teams, p.rows_adjacent != 0);
  let lane = select(thread % p.lanes, thread / teams, p.rows_adjacent != 0);
  let row = group * teams + team;
  return Member(min(row, p.rows - 1), lane, team * p.lanes, row < p.rows);
}

fn combine(me: Member, share: vec2f) -> vec2f {
  let mine = me.first + me.lane;
  workgroupBarrier();
  shares[mine] = share;
  for (var reach = p.lanes / 2; reach > 0; reach /= 2) {
    workgroupBarrier();
    if me.lane < reach { shares[mine] = merge(shares[mine], shares[mine + reach]); }
  }
  workgroupBarrier();
  return shares[me.first];
}
