// `merge_team(team, share)` gives each thread of a team the merger of all their shares. Every thread of the workgroup calls
// it together. The kernel supplies the type `Share`, and `merge`, which joins two of them.

// A team is `lanes` threads, each `stride` after the last. Both are powers of two, and the same for all teams.
struct Team { lanes: i32, stride: i32 }

var<workgroup> shares: array<Share, THREADS>;

fn lane_in(team: Team) -> i32 { return (i32(invocation.thread) / team.stride) & (team.lanes - 1); }
