//! The kinds of error that the compiler and the runtime give.

macro_rules! error_kinds {
    ($($kind:ident = $code:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($kind),+
        }

        impl ErrorKind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            /// What applications see. docs/errors.md explains each.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$kind => $code),+
                }
            }
        }
    };
}

error_kinds! {
    InvalidArgument = "invalid-argument",
    ModelEmpty = "model-empty",
    ModelHtml = "model-html",
    ModelLfsPointer = "model-lfs-pointer",
    ModelTruncated = "model-truncated",
    ModelMalformed = "model-malformed",
    ModelNotCompiled = "model-not-compiled",
    ModelUnsupported = "model-unsupported",
    ChecksumMismatch = "checksum-mismatch",
    LimitExceeded = "limit-exceeded",
    InputMissing = "input-missing",
    InputUnknown = "input-unknown",
    InputType = "input-type",
    InputShape = "input-shape",
    InputLength = "input-length",
    OutputUnknown = "output-unknown",
    IndexOutOfRange = "index-out-of-range",
    ShapeMismatch = "shape-mismatch",
    InvalidValue = "invalid-value",
    OutOfMemory = "out-of-memory",
    GpuUnavailable = "gpu-unavailable",
    GpuError = "gpu-error",
    GpuLost = "gpu-lost",
    Aborted = "aborted",
}

impl ErrorKind {
    pub fn from_code(code: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.code() == code)
    }
}

impl From<onnx_kiln_onnx::Fault> for ErrorKind {
    fn from(fault: onnx_kiln_onnx::Fault) -> Self {
        use onnx_kiln_onnx::Fault;
        match fault {
            Fault::Empty => Self::ModelEmpty,
            Fault::Html => Self::ModelHtml,
            Fault::LfsPointer => Self::ModelLfsPointer,
            Fault::Truncated => Self::ModelTruncated,
            Fault::Malformed => Self::ModelMalformed,
            Fault::Limit => Self::LimitExceeded,
            Fault::OutOfMemory => Self::OutOfMemory,
        }
    }
}
