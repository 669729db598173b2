// Merges each `p.fan` sorted runs of a row into one. A thread finds the rank of one entry, by a search in each other run.
// Earlier runs hold earlier positions, so they win ties.
const LAST = 0xffffffffu;

fn count_ahead(start: i32, key: u32, wins_ties: bool) -> i32 {
  var low = 0;
  var high = p.kept;
  while low < high {
    let middle = (low + high) / 2;
    let other = x[start + middle].x;
    if other < key || (wins_ties && other == key) { low = middle + 1; } else { high = middle; }
  }
  return low;
}

fn element(index: i32) {
  let own_rank = index % p.kept;
  let own_run = (index / p.kept) % p.fan;
  let merged = index / (p.kept * p.fan);
  let first_run = (merged % p.merged_runs) * p.fan;
  let present = min(p.fan, p.runs - first_run);
  let start = ((merged / p.merged_runs) * p.runs + first_run) * p.kept;

  // The last runs of a row may be missing, and then padding takes their place.
  var entry = vec2u(LAST, 0u);
  var rank = own_run * p.kept + own_rank;
  if own_run < present {
    entry = x[start + rank];
    rank = own_rank;
    for (var other = 0; other < present && rank < p.merged_kept; other++) {
      if other != own_run { rank += count_ahead(start + other * p.kept, entry.x, other < own_run); }
    }
  }
  if rank >= p.merged_kept { return; }

  let at = merged * p.merged_kept + rank;
  if p.merged_runs == 1 {
    out[at] = bitcast<u32>(f32(entry.y));
  } else {
    out[2 * at] = entry.x;
    out[2 * at + 1] = entry.y;
  }
}
