//! A refused or failed request, as its client sees it.

use std::fmt;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use onnx_kiln_wire::{Code, ErrorKind, Failure};
use serde_json::json;

use crate::log::log;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Messages quote names from the request, which may be of any length.
const MAX_MESSAGE_CHARS: usize = 4000;
/// Holds about a thousand different reasons why nodes are not supported.
const MAX_NODE_LIST_CHARS: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    pub code: Code,
    pub message: String,
}

fn shortened(message: &str, most_chars: usize) -> String {
    message.chars().take(most_chars).collect()
}

impl Error {
    pub fn new(status: StatusCode, code: impl Into<Code>, message: impl AsRef<str>) -> Self {
        Self {
            status,
            code: code.into(),
            message: shortened(message.as_ref(), MAX_MESSAGE_CHARS),
        }
    }

    pub fn bad(code: impl Into<Code>, message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::bad(ErrorKind::InvalidArgument, message)
    }

    pub fn too_large(message: impl AsRef<str>) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::LimitExceeded,
            message,
        )
    }

    pub fn time_limit(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, Code::TimeLimit, message)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            Code::Internal,
            format!("The server failed: {cause}."),
        )
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        use ErrorKind::{GpuError, GpuLost, GpuUnavailable, ModelUnsupported, OutOfMemory};
        let status = match failure.code {
            Code::Engine(ModelUnsupported) => {
                return Self {
                    status: StatusCode::UNPROCESSABLE_ENTITY,
                    code: Code::CompileFailed,
                    message: shortened(&failure.message, MAX_NODE_LIST_CHARS),
                };
            }
            Code::Panic | Code::Engine(GpuError | GpuLost | GpuUnavailable | OutOfMemory) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ if failure.fatal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, failure.code, failure.message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            log(format_args!(
                "{} {}: {:?}",
                self.status.as_u16(),
                self.code,
                self.message
            ));
        }
        let mut response = (
            self.status,
            Json(json!({ "error": self.message, "code": self.code })),
        )
            .into_response();
        let (name, value) = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        response
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
