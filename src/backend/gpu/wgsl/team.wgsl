// `p.lanes` threads share each row. The kernel supplies `merge`, which joins two of their partial results.
alias Share = vec2f;

struct Member { row: i32, lane: i32, live: bool }

// Neighbouring threads take neighbouring rows where it is the rows that are adjacent in memory.
fn team() -> Team { return Team(p.lanes, select(1, THREADS / p.lanes, p.rows_adjacent != 0)); }

fn member(group: i32, thread: i32) -> Member {
  let teams = THREADS / p.lanes;
  let row = group * teams + select(thread / p.lanes, thread % teams, p.rows_adjacent != 0);
  return Member(min(row, p.rows - 1), lane_in(team()), row < p.rows);
}

fn combine(me: Member, share: Share) -> Share { return merge_team(team(), share); }
