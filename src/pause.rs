//! Lets a long load or run make way for other work, and be stopped.
//!
//! Generated code awaits a checkpoint after each call that may be slow. A checkpoint only suspends that code. The pause
//! itself happens outside it, in `Context::drive`, so each of a model's many checkpoints takes a few bytes.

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
/// In a browser a reading of the clock can take a microsecond, so there is one for this many elements of results.
const ELEMENTS_PER_READING: usize = 1 << 18;
/// What a call counts for, beside its result.
const ELEMENTS_PER_CALL: usize = 1 << 12;

/// Other sessions may use the engine until it resolves. An error stops the work that paused.
pub type Pause<'a> = &'a dyn Fn() -> Pending<'static>;

pub(crate) struct Slice {
    started: Cell<Instant>,
    /// Since the clock was last read.
    elements: Cell<usize>,
    is_over: Cell<bool>,
}

impl Slice {
    pub fn start() -> Self {
        Self { started: Cell::new(Instant::now()), elements: Cell::new(0), is_over: Cell::new(false) }
    }

    fn restart(&self) {
        self.started.set(Instant::now());
        self.is_over.set(false);
    }
}

/// Pending for as long as a pause is due.
pub struct Checkpoint<'a>(&'a Slice);

impl Future for Checkpoint<'_> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<()> {
        if self.0.is_over.get() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Context<'_> {
    /// Takes the result of the call that has just ended.
    #[inline(never)]
    pub fn checkpoint(&self, result: &Value) -> Checkpoint<'_> {
        self.checkpoint_after(result.len())
    }

    pub(crate) fn checkpoint_after(&self, elements: usize) -> Checkpoint<'_> {
        let slice = &self.slice;
        slice.elements.update(|so_far| so_far.saturating_add(elements).saturating_add(ELEMENTS_PER_CALL));
        let reads_clock = slice.elements.get() >= ELEMENTS_PER_READING;
        if reads_clock {
            slice.elements.set(0);
        }
        let is_late = reads_clock && slice.started.get().elapsed() >= SLICE;
        slice.is_over.set(is_late || call!(self.engine, has_a_slice_queued()));
        Checkpoint(slice)
    }

    /// Runs generated code to its end, unless a pause stops it.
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
