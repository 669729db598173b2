//! The requests that a host has yet to answer.

use std::io::{self, Read};
use std::thread::{self, JoinHandle};

use onnx_kiln_wire::{Request, frame};

/// A request and the length of its body.
pub type Head = io::Result<(serde_json::Result<Request>, u64)>;

pub struct Inbox<R> {
    /// Absent while `listener` has it.
    stream: Option<R>,
    listener: Option<JoinHandle<(R, Head)>>,
    /// What a listener has read.
    ahead: Option<Head>,
}

impl<R: Read + Send + 'static> Inbox<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream: Some(stream),
            listener: None,
            ahead: None,
        }
    }

    /// Waits for the next request. Its body follows in `stream`.
    pub fn next(&mut self) -> Head {
        self.join_listener();
        self.ahead
            .take()
            .unwrap_or_else(|| frame::read_head(self.stream()))
    }

    pub fn stream(&mut self) -> &mut R {
        self.stream
            .as_mut()
            .expect("a body is read before anything listens past it")
    }

    /// Whether the run under way is no longer wanted: a `Cancel` follows it, or the parent has gone. Never waits.
    /// The first call starts a thread that listens, which a short run thus never pays for.
    pub fn is_cancelled(&mut self) -> bool {
        if self.listener.as_ref().is_some_and(JoinHandle::is_finished) {
            self.join_listener();
        }
        if let Some(head) = &self.ahead {
            return matches!(head, Ok((Ok(Request::Cancel), _)) | Err(_));
        }
        if let Some(mut stream) = self.stream.take() {
            self.listener = Some(thread::spawn(move || {
                let head = frame::read_head(&mut stream);
                (stream, head)
            }));
        }
        false
    }

    fn join_listener(&mut self) {
        if let Some(listener) = self.listener.take() {
            let (stream, head) = listener.join().expect("reading a frame does not panic");
            (self.stream, self.ahead) = (Some(stream), Some(head));
        }
    }
}
