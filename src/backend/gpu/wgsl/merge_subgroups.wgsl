// Teammates within a subgroup merge by shuffles, and each thread then merges what the subgroups found.

const LARGEST_SUBGROUP = 128;

// For each thread, how many threads' places its share stands for.
var<workgroup> spans: array<i32, THREADS>;

// WGSL does not say which threads make up a subgroup. This is its size if they are an aligned run, in order, and else 1.
fn orderly_size(thread: i32) -> i32 {
  let size = subgroupAdd(1i);
  let place = i32(invocation.in_subgroup);
  let first = subgroupBroadcastFirst(thread);
  let is_orderly = subgroupAll((place == (thread & (size - 1))) & (thread - place == first));
  return select(1, size, is_orderly & (countOneBits(size) == 1));
}

fn merge_team(team: Team, share: Share) -> Share {
  let thread = i32(invocation.thread);
  let width = team.lanes * team.stride;
  // This also brings together threads that a branch has parted.
  workgroupBarrier();
  let span = clamp(orderly_size(thread), team.stride, width);
  var mine = share;
  for (var reach = team.stride; reach < min(width, LARGEST_SUBGROUP); reach *= 2) {
    let theirs = subgroupShuffleXor(mine, u32(reach));
    if reach < span { mine = merge(mine, theirs); }
  }
  shares[thread] = mine;
  spans[thread] = span;
  workgroupBarrier();

  let leader = thread - lane_in(team) * team.stride;
  var merged = shares[leader];
  for (var other = leader + spans[leader]; other < leader + width; other += spans[other]) { merged = merge(merged, shares[other]); }
  return merged;
}
