//! Lets the compiler's caller do other work, or stop it. In a worker, a long compile would otherwise hold up the
//! heartbeat and `cancel`.

use std::future::poll_fn;
use std::task::Poll;

/// A few milliseconds of work.
const NODES_PER_PAUSE: usize = 256;

/// Counts the nodes that one loop has dealt with.
#[derive(Default)]
pub struct Pacer {
    nodes: usize,
}

impl Pacer {
    /// Every so often this is pending, and ready at the next poll.
    pub async fn step(&mut self) {
        let mut is_due = self.nodes.is_multiple_of(NODES_PER_PAUSE);
        self.nodes += 1;
        poll_fn(|task| {
            if !std::mem::take(&mut is_due) {
                return Poll::Ready(());
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}
