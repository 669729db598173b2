//! Turns a panic into the failure of one request.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use onnx_kiln_wire::Code;

use crate::fault::{Fault, Result};

/// The first message since the request began, and the node. A panic in the pool is followed by one on the thread
/// that knows the node.
static SEEN: Mutex<(Option<String>, Option<String>)> = Mutex::new((None, None));

fn seen() -> MutexGuard<'static, (Option<String>, Option<String>)> {
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unwinding forgets the node, so only a hook can learn it.
pub fn watch() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        let (message, node) = &mut *seen();
        message.get_or_insert_with(|| panic.payload_as_str().unwrap_or("no message").into());
        *node = node.take().or_else(onnx_kiln::current_node);
    }));
}

/// A run changes nothing in its session, so on the CPU the next one can follow a panic.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    *seen() = (None, None);
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let (message, node) = std::mem::take(&mut *seen());
        let place = node.map(|node| format!("{node}: ")).unwrap_or_default();
        Err(Fault::new(
            Code::Panic,
            format!(
                "{place}The engine panicked: {}",
                message.unwrap_or_default()
            ),
        ))
    })
}
