//! Why a request failed: the runtime's errors, and those that only a host has.

use onnx_kiln_wire::Failure;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    /// One of docs/errors.md.
    pub code: &'static str,
    pub message: String,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    /// After these, buffers that a GPU keeps for reuse may be invalid, so its process starts anew.
    pub fn spoils_gpu(&self) -> bool {
        matches!(
            self.code,
            "panic" | "out-of-memory" | "gpu-error" | "gpu-lost"
        )
    }

    pub fn into_failure(self, fatal: bool) -> Failure {
        Failure {
            code: self.code.into(),
            message: self.message,
            fatal,
        }
    }
}

impl From<onnx_kiln::Error> for Fault {
    fn from(error: onnx_kiln::Error) -> Self {
        Self::new(error.kind().code(), error.to_string())
    }
}
