//! Why a request failed: the runtime's errors, and those that only a host has.

use onnx_kiln_wire::{Code, ErrorKind, Failure};

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    pub fn new(code: impl Into<Code>, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
        }
    }

    /// After these, buffers that a GPU keeps for reuse may be invalid, so its process starts anew.
    pub fn spoils_gpu(&self) -> bool {
        use ErrorKind::{GpuError, GpuLost, OutOfMemory};
        matches!(
            self.code,
            Code::Panic | Code::Engine(OutOfMemory | GpuError | GpuLost)
        )
    }

    pub fn into_failure(self, fatal: bool) -> Failure {
        Failure {
            code: self.code,
            message: self.message,
            fatal,
        }
    }
}

impl From<onnx_kiln::Error> for Fault {
    fn from(error: onnx_kiln::Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}
