//! Lets the compiler's caller do other work, or stop it. In a worker, a long compile would otherwise hold up the
//! heartbeat and `cancel`.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// A few milliseconds of work.
const NODES_PER_PAUSE: usize = 256;

/// Counts the nodes that one loop has dealt with.
#[derive(Default)]
pub struct Pacer {
    nodes: usize,
}

impl Pacer {
    pub async fn step(&mut self) {
        after(self.nodes).await;
        self.nodes += 1;
    }
}

/// For one in so many counts of nodes this is pending, and ready at the next poll.
pub async fn after(nodes: usize) {
    let mut is_due = nodes.is_multiple_of(NODES_PER_PAUSE);
    poll_fn(|task| {
        if !std::mem::take(&mut is_due) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Does work that waits for nothing but these pauses, and passes over them.
pub fn skipping<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}
