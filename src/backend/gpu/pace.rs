//! Work that has been submitted can be neither stopped nor overtaken. So a long run goes to the GPU in slices, and stays
//! one slice ahead of it: enough that the GPU never idles.
//!
//! Only the GPU knows how long work takes. A slice is measured in *work*, which is about one for each element that
//! passes through memory, and each session learns how much of that fills the time.

use std::time::Duration;

use web_time::Instant;

use super::Gpu;
use super::fence::{Caught, Fence};
use crate::{Pause, Result, SLICE};

pub const MULTIPLICATIONS_PER_WORK: u64 = 32;
/// What a dispatch counts for, beside its elements.
pub const WORK_PER_DISPATCH: u64 = 1 << 12;
/// A run with less work than this is never cut, even on the slowest GPU.
const LEAST_QUOTA: u64 = 1 << 23;
/// Two slices may be reported done at once, which makes the second look free.
const MOST_GROWTH: f64 = 8.0;
/// Some browsers notice the end of work only ten times a second. A slice must outlast that delay.
const ROUND_TRIPS_PER_SLICE: u32 = 4;

/// Of one load or run.
pub struct Pace {
    /// The work in a slice.
    quota: u64,
    /// Of the slice that is being recorded.
    pub work: u64,
    /// The slice before that one, with its work.
    submitted: Option<(Fence, u64)>,
    /// From the scopes that were closed for a pause within a slice, so that they catch nobody else's faults.
    unexamined: Vec<Caught>,
    /// When the GPU was last seen to have finished a slice.
    last_done: Instant,
}

impl Pace {
    pub fn new(quota: Option<u64>) -> Self {
        Self {
            quota: quota.unwrap_or(LEAST_QUOTA),
            work: 0,
            submitted: None,
            unexamined: Vec::new(),
            last_done: Instant::now(),
        }
    }

    pub fn has_a_slice(&self) -> bool {
        self.work >= self.quota
    }

    /// Takes note that the GPU has just finished `work`, for which the run waited since `waiting_since`. The quota
    /// changes only on proof: a short slice may have been a small one, and a slow one may have been the host's.
    fn learn(&mut self, work: u64, waiting_since: Instant, slice: Duration) {
        let now = Instant::now();
        let (took, waited) = (now - self.last_done, now - waiting_since);
        self.last_done = now;
        let filling =
            |time: Duration| (work as f64 * slice.div_duration_f64(time).min(MOST_GROWTH)) as u64;
        if waited > slice {
            self.quota = filling(waited).clamp(LEAST_QUOTA, self.quota);
        } else if took < slice {
            self.quota = filling(took).max(self.quota);
        }
    }
}

impl Gpu {
    /// Measures how long a slice should take.
    pub(super) async fn time_round_trip(&self) -> Result<()> {
        let mut round_trip = Duration::ZERO;
        // The second starts just after the browser has looked, and so waits its whole period.
        for _ in 0..2 {
            let started = Instant::now();
            self.stream().encoder();
            self.pass(self.fence()?).await?;
            round_trip = started.elapsed();
        }
        self.0
            .slice
            .set(SLICE.max(round_trip * ROUND_TRIPS_PER_SLICE));
        Ok(())
    }

    pub(super) async fn pause_run(&self, pause: Pause<'_>) -> Result<()> {
        self.wait_for_pipeline().await;
        self.stream().submit()?;
        let mut run = self.0.stream.borrow_mut().set_aside();
        let outcome = match self.keep_pace(&mut run.pace).await {
            Ok(()) => pause().await,
            failed => failed,
        };
        self.0.stream.borrow_mut().take_up(run).and(outcome)
    }

    async fn wait_for_pipeline(&self) {
        let Some(pipeline) = self.0.stream.borrow().awaited() else {
            return;
        };
        let caught = Box::pin(self.0.faults.close_scopes());
        self.0.stream.borrow_mut().run.pace.unexamined.push(caught);
        pipeline.wait().await;
    }

    /// At the end of a slice, waits for the one before it.
    async fn keep_pace(&self, pace: &mut Pace) -> Result<()> {
        if !pace.has_a_slice() {
            pace.unexamined.push(Box::pin(self.0.faults.close_scopes()));
            return Ok(());
        }
        let ended = (self.fence()?, std::mem::take(&mut pace.work));
        let Some((fence, work)) = pace.submitted.replace(ended) else {
            return Ok(());
        };
        let waiting_since = Instant::now();
        self.pass(fence).await?;
        pace.learn(work, waiting_since, self.0.slice.get());
        self.examine_pauses(pace).await
    }

    async fn examine_pauses(&self, pace: &mut Pace) -> Result<()> {
        for caught in std::mem::take(&mut pace.unexamined) {
            self.examine(caught).await?;
        }
        Ok(())
    }

    /// Waits for all that a run has submitted. Returns the quota for the session's next.
    pub(super) async fn end_last_slice(&self, mut pace: Pace) -> Result<u64> {
        let waiting_since = Instant::now();
        let (fence, earlier_work) = pace.submitted.take().unzip();
        let settled = self.settle().await;
        // An earlier fault is the cause of later ones.
        if let Some(fence) = fence {
            self.pass(fence).await?;
        }
        self.examine_pauses(&mut pace).await?;
        settled?;
        pace.learn(
            pace.work + earlier_work.unwrap_or(0),
            waiting_since,
            self.0.slice.get(),
        );
        Ok(pace.quota)
    }
}
