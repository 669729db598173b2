//! The one rule for medians and percentiles, so that a server's timings compare with local ones.

/// Interpolates linearly between the two nearest values.
pub fn percentile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let position = values.len().checked_sub(1)? as f64 * share;
    let (below, above) = (
        values[position.floor() as usize],
        values[position.ceil() as usize],
    );
    Some(below + (above - below) * position.fract())
}
