//! Loops for the interpolation of integers, whose results turn on the last bit of a sum. Each rounds as it is written.

/// Adds a line's two corners of each cell. The corners' weights along the line are multiplied by both `factors` first.
pub fn add_corners(
    sums: &mut [f32],
    corners: [&[f32]; 2],
    weights: [&[f32]; 2],
    factors: [f32; 2],
) {
    for (corners, weights) in corners.into_iter().zip(weights) {
        for ((sum, corner), weight) in sums.iter_mut().zip(corners).zip(weights) {
            *sum += weight * factors[0] * factors[1] * corner;
        }
    }
}

/// Exact as long as the sums need no more than 53 bits.
pub fn add_exactly(sums: &mut [f64], terms: &[f32], weight: f32) {
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += f64::from(weight) * f64::from(term);
    }
}

/// Rounds down, and keeps the results within the bounds.
pub fn floor_within(results: &mut [f32], sums: &[f64], [lowest, highest]: [f32; 2]) {
    for (result, sum) in results.iter_mut().zip(sums) {
        let whole = sum.floor() as f32;
        let raised = if whole < lowest { lowest } else { whole };
        *result = if raised > highest { highest } else { raised };
    }
}

/// Cuts towards zero.
pub fn truncate(results: &mut [f32], sums: &[f64]) {
    for (result, sum) in results.iter_mut().zip(sums) {
        *result = sum.trunc() as f32;
    }
}
