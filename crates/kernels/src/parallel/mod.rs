//! Spreads a kernel's tasks over threads, in builds that have them.

#[cfg(feature = "threads")]
mod pool;

use core::ops::Range;

#[cfg(feature = "threads")]
pub use pool::{abandon, serve, set_threads};

use crate::Result;

/// Below about this many multiply-adds, handing tasks to another core costs more than it saves.
const WORTH_SHARING: usize = 400_000;

/// What touching one element in memory costs, in multiply-adds.
pub(crate) const TOUCH: usize = 8;

/// How many threads a job of about `work` multiply-adds should be cut up for.
pub(crate) fn threads_for(work: usize) -> usize {
    #[cfg(feature = "threads")]
    let threads = pool::threads();
    #[cfg(not(feature = "threads"))]
    let threads = 1;
    if work < WORTH_SHARING { 1 } else { threads }
}

/// Runs each task once, in any order. `threads` comes from `threads_for`.
pub(crate) fn for_each(
    tasks: usize,
    threads: usize,
    task: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    if threads > 1 && tasks > 1 {
        #[cfg(feature = "threads")]
        if let Some(outcome) = pool::share(tasks, task) {
            return outcome;
        }
    }
    (0..tasks).try_for_each(task)
}

/// Covers `0..len` with ranges, where each item costs about `cost` multiply-adds.
///
/// Ranges are short even on one thread: V8 moves to its optimised code only when a function is entered anew.
pub(crate) fn for_ranges(
    len: usize,
    cost: usize,
    task: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let step = (WORTH_SHARING / 4 / cost.max(1)).max(1);
    let threads = threads_for(len.saturating_mul(cost));
    for_each(len.div_ceil(step), threads, &|index| {
        task(part(index, step, len))
    })
}

/// One of the pieces of length `step` that `0..len` is cut into.
pub(crate) fn part(index: usize, step: usize, len: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}
