// The mixed values, from their weighted sum. The total weight is zero if all scores are -∞, and NaN if one is NaN or +∞.
fn mean_of(sum: f32, total: f32) -> f32 {
  let is_void = magnitude(total) == 0u || is_nan(total);
  return select(sum / total, 0.0, p.clears_nan != 0 && is_void);
}
