//! Waits for the GPU.

use std::pin::Pin;

use cubecl::future::channel;

use super::{Gpu, faults};
use crate::{Error, Result};

/// The first fault that some error scopes caught.
pub type Caught = Pin<Box<dyn Future<Output = Option<Error>>>>;

/// A point in the GPU's work, with the faults of all that came since the last.
pub struct Fence {
    /// Natively, the wait is for this alone, and not for later submissions.
    submission: Option<wgpu::SubmissionIndex>,
    /// Gives whether the point was reached, or the buffer there was mapped.
    reached: channel::Receiver<bool>,
    caught: Caught,
}

/// With no error in any scope, a read fails only on a lost device, which may not have said so yet.
pub fn unreadable() -> Error {
    faults::lost("a result could not be read")
}

impl Gpu {
    /// Submits what is recorded, and marks its end.
    pub(super) fn fence(&self) -> Result<Fence> {
        self.fence_with(|done| {
            self.0
                .connection
                .queue
                .on_submitted_work_done(move || _ = done.try_send(true))
        })
    }

    /// Like `fence`, for a signal that `ask` arranges.
    pub(super) fn fence_with(&self, ask: impl FnOnce(channel::Sender<bool>)) -> Result<Fence> {
        let mut stream = self.stream();
        stream.submit()?;
        let (sender, reached) = channel::bounded(1);
        ask(sender);
        Ok(Fence {
            submission: stream.last_submission.clone(),
            reached,
            caught: Box::pin(self.0.faults.close_scopes()),
        })
    }

    pub(super) async fn pass(
        &self,
        Fence {
            submission,
            reached,
            caught,
        }: Fence,
    ) -> Result<()> {
        // A browser calls back by itself, and there this returns at once.
        let poll = |submission_index| {
            self.wgpu().poll(wgpu::PollType::Wait {
                submission_index,
                timeout: None,
            })
        };
        // Burn submits work too, and the signal may hang on a later submission than ours.
        let polled = poll(submission).and_then(|status| {
            if reached.is_empty() {
                poll(None)
            } else {
                Ok(status)
            }
        });
        let succeeded = polled.is_ok() && reached.recv().await == Ok(true);
        self.examine(caught).await?;
        if succeeded { Ok(()) } else { Err(unreadable()) }
    }

    pub(super) async fn examine(&self, caught: Caught) -> Result<()> {
        self.0
            .faults
            .judge(caught.await)
            .inspect_err(|_| self.0.stream.borrow_mut().forget())
    }
}
