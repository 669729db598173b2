//! The one error type. Its kind is the `code` that applications see.

use std::fmt;

use onnx_kiln_onnx::{Fault, ReadError};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    InvalidArgument,
    ModelEmpty,
    ModelHtml,
    ModelLfsPointer,
    ModelTruncated,
    ModelMalformed,
    ModelNotCompiled,
    ChecksumMismatch,
    LimitExceeded,
    InputMissing,
    InputUnknown,
    InputType,
    InputShape,
    InputLength,
    OutputUnknown,
    IndexOutOfRange,
    ShapeMismatch,
    InvalidValue,
    OutOfMemory,
    GpuUnavailable,
    GpuError,
    GpuLost,
    Aborted,
}

impl ErrorKind {
    pub fn code(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid-argument",
            Self::ModelEmpty => "model-empty",
            Self::ModelHtml => "model-html",
            Self::ModelLfsPointer => "model-lfs-pointer",
            Self::ModelTruncated => "model-truncated",
            Self::ModelMalformed => "model-malformed",
            Self::ModelNotCompiled => "model-not-compiled",
            Self::ChecksumMismatch => "checksum-mismatch",
            Self::LimitExceeded => "limit-exceeded",
            Self::InputMissing => "input-missing",
            Self::InputUnknown => "input-unknown",
            Self::InputType => "input-type",
            Self::InputShape => "input-shape",
            Self::InputLength => "input-length",
            Self::OutputUnknown => "output-unknown",
            Self::IndexOutOfRange => "index-out-of-range",
            Self::ShapeMismatch => "shape-mismatch",
            Self::InvalidValue => "invalid-value",
            Self::OutOfMemory => "out-of-memory",
            Self::GpuUnavailable => "gpu-unavailable",
            Self::GpuError => "gpu-error",
            Self::GpuLost => "gpu-lost",
            Self::Aborted => "aborted",
        }
    }
}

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
        let kind = match error.fault {
            Fault::Empty => ErrorKind::ModelEmpty,
            Fault::Html => ErrorKind::ModelHtml,
            Fault::LfsPointer => ErrorKind::ModelLfsPointer,
            Fault::Truncated => ErrorKind::ModelTruncated,
            Fault::Malformed => ErrorKind::ModelMalformed,
            Fault::Limit => ErrorKind::LimitExceeded,
            Fault::OutOfMemory => ErrorKind::OutOfMemory,
        };
        Self::new(kind, error.to_string())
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
