fn merge_team(team: Team, share: Share) -> Share {
  let thread = i32(invocation.thread);
  let lane = lane_in(team);
  workgroupBarrier();
  shares[thread] = share;
  for (var reach = team.lanes / 2; reach > 0; reach /= 2) {
    workgroupBarrier();
    if lane < reach { shares[thread] = merge(shares[thread], shares[thread + reach * team.stride]); }
  }
  workgroupBarrier();
  return shares[thread - lane * team.stride];
}
