//! The one error type. Its kind is the `code` that applications see.

use std::fmt;

use onnx_kiln_kernels::OutOfMemory;
use onnx_kiln_onnx::ReadError;
pub use onnx_kiln_plan::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that the `Result` which every generated line checks stays small.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Says where the error arose, ahead of what it is.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind(), format!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        Self::new(error.fault.into(), error.to_string())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        let message = "There is not enough memory for a tensor. Use smaller inputs, or dispose of other sessions.";
        Self::new(ErrorKind::OutOfMemory, message)
    }
}

/// Returns an error of the given kind, with a formatted message.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}

/// Like `bail!`, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure};
