//! The package and its peer are timed in turns, so that a machine's changes of pace meet both.

use std::time::Instant;

use anyhow::Result;

use crate::harness::subject::Metrics;

const FEWEST_ROUNDS: usize = 3;

/// What each side's turns gave. All have as many, and together they last about `seconds` for each side.
pub fn take<Side, Turn>(
    sides: &mut [Side],
    seconds: f64,
    mut take_turn: impl FnMut(&mut Side) -> Result<Turn>,
) -> Result<Vec<Vec<Turn>>> {
    let fewest = if seconds > 0.0 { FEWEST_ROUNDS } else { 1 };
    let count = sides.len();
    let mut turns: Vec<Vec<Turn>> = sides.iter().map(|_| Vec::new()).collect();
    let started = Instant::now();
    for round in 0.. {
        if round >= fewest && started.elapsed().as_secs_f64() >= seconds * count as f64 {
            break;
        }
        // Each side goes first in every other round.
        for index in (0..count).map(|index| (index + round) % count) {
            turns[index].push(take_turn(&mut sides[index])?);
        }
    }
    Ok(turns)
}

/// The peer's metrics, under the names that they have beside ours.
pub fn as_peers(metrics: &Metrics) -> impl Iterator<Item = (String, f64)> {
    let renamed = |(name, value): (&String, &f64)| (format!("peer_{name}"), *value);
    metrics.iter().map(renamed)
}
