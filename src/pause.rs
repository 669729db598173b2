//! Lets a long load or run make way for other work, and be stopped.
//!
//! A plan has a checkpoint after calls that may be slow. A checkpoint only suspends the plan's code. The pause
//! itself happens outside it, in `Context::drive`, which keeps a model's many checkpoints small.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use web_time::Instant;

use crate::backend::call;
use crate::{Context, Pending, Result, Value};

/// How long work goes on between pauses.
pub const SLICE: Duration = Duration::from_millis(25);
/// Reading the clock at each checkpoint would slow the smallest models. It is read when the results since the last
/// reading have this many elements, and a checkpoint counts for some itself.
const ELEMENTS_PER_READING: usize = 1 << 18;
const LEAST_PER_CHECKPOINT: usize = ELEMENTS_PER_READING / 32;
/// While readings are further apart than this, checkpoints count for more: a slow call may have a small result.
const READING_INTERVAL: Duration = Duration::from_millis(1);

/// Other sessions may use the engine until it resolves. An error stops the work that paused.
pub type Pause<'a> = &'a dyn Fn() -> Pending<'static>;

pub(crate) struct Slice {
    started: Cell<Instant>,
    last_reading: Cell<Instant>,
    /// Since then.
    elements: Cell<usize>,
    per_checkpoint: Cell<usize>,
    is_over: Cell<bool>,
}

impl Slice {
    pub fn start() -> Self {
        let now = Instant::now();
        Self {
            started: now.into(),
            last_reading: now.into(),
            elements: 0.into(),
            per_checkpoint: LEAST_PER_CHECKPOINT.into(),
            is_over: false.into(),
        }
    }

    fn restart(&self) {
        self.started.set(Instant::now());
        self.is_over.set(false);
    }

    /// Whether the slice is known to have taken its time.
    fn is_late_after(&self, elements: usize) -> bool {
        self.elements
            .update(|so_far| so_far.saturating_add(elements + self.per_checkpoint.get()));
        if self.elements.get() < ELEMENTS_PER_READING {
            return false;
        }
        self.elements.set(0);
        let now = Instant::now();
        let is_overdue = now - self.last_reading.replace(now) > READING_INTERVAL;
        let adapted = |count: usize| if is_overdue { count * 8 } else { count / 2 };
        self.per_checkpoint
            .update(|count| adapted(count).clamp(LEAST_PER_CHECKPOINT, ELEMENTS_PER_READING));
        now - self.started.get() >= SLICE
    }
}

/// Pending for as long as a pause is due.
pub struct Checkpoint<'a>(&'a Slice);

impl Future for Checkpoint<'_> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<()> {
        if self.0.is_over.get() {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }
}

impl Context<'_> {
    /// Takes the result of the call that has just ended.
    #[inline(never)]
    pub fn checkpoint(&self, result: &Value) -> Checkpoint<'_> {
        self.checkpoint_after(result.len())
    }

    pub(crate) fn checkpoint_after(&self, elements: usize) -> Checkpoint<'_> {
        self.slice
            .is_over
            .set(self.slice.is_late_after(elements) || call!(self.engine, has_a_slice_queued()));
        Checkpoint(&self.slice)
    }

    /// Runs a plan's function to its end, unless a pause stops it.
    pub(crate) async fn drive(&self, mut work: Pending<'_>, pause: Pause<'_>) -> Result<()> {
        loop {
            let until_checkpoint = poll_fn(|task| match work.as_mut().poll(task) {
                Poll::Pending if self.slice.is_over.get() => Poll::Ready(None),
                polled => polled.map(Some),
            });
            if let Some(outcome) = until_checkpoint.await {
                return outcome.map_err(|error| self.blame(error));
            }
            let node = self.step_out();
            call!(self.engine, make_way(pause).await)?;
            self.step_in(node);
            self.slice.restart();
        }
    }
}
