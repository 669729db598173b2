//! The probabilities of classes, from the chances in each pair of them.
//!
//! This is the second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by Pairwise
//! Coupling": it minimises `pᵀQp` over the `p` that sum to one. The iteration stops early, where LIBSVM's does, and its
//! results depend on that in the third digit.

use super::{dot, pairs};

const MAX_SWEEPS: usize = 100;
/// Divided by the number of classes.
const TOLERANCE: f64 = 0.005;
const LEAST_CHANCE: f64 = 1e-7;

/// The rows of `Q`.
fn disagreement(chances: impl Iterator<Item = f64>, classes: usize) -> Vec<Vec<f64>> {
    let mut q = vec![vec![0.0; classes]; classes];
    for ((first, second), chance) in pairs(classes).zip(chances) {
        let wins = chance.clamp(LEAST_CHANCE, 1.0 - LEAST_CHANCE);
        let loses = 1.0 - wins;
        q[first][first] += loses * loses;
        q[second][second] += wins * wins;
        q[first][second] = -wins * loses;
        q[second][first] = -wins * loses;
    }
    q
}

/// `chances` says for each pair how likely its first class is.
pub fn couple(chances: impl Iterator<Item = f64>, p: &mut [f64]) {
    let classes = p.len() as f64;
    let q = disagreement(chances, p.len());
    p.fill(1.0 / classes);
    for _ in 0..MAX_SWEEPS {
        // At the minimum, each element of `Qp` equals `pᵀQp`.
        let mut qp: Vec<f64> = q.iter().map(|row| dot(row, p)).collect();
        let objective = dot(p, &qp);
        let is_far = |element: &f64| (element - objective).abs() >= TOLERANCE / classes;
        if !qp.iter().any(is_far) {
            return;
        }
        for (class, row) in q.iter().enumerate() {
            let step = (dot(p, &qp) - qp[class]) / row[class];
            p[class] += step;
            let sum = 1.0 + step;
            for ((p, qp), q) in p.iter_mut().zip(&mut qp).zip(row) {
                *p /= sum;
                *qp = (*qp + step * q) / sum;
            }
        }
    }
}
