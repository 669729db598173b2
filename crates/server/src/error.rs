//! A refused or failed request, as its client sees it.

use std::fmt;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use onnx_kiln_wire::Failure;
use serde_json::json;

use crate::log::log;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Messages quote names from the request, which may be of any length.
const MAX_MESSAGE_CHARS: usize = 4000;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    /// One of docs/errors.md.
    pub code: String,
    pub message: String,
}

impl Error {
    pub fn new(status: StatusCode, code: &str, message: impl AsRef<str>) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.as_ref().chars().take(MAX_MESSAGE_CHARS).collect(),
        }
    }

    pub fn bad(code: &str, message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::bad("invalid-argument", message)
    }

    pub fn too_large(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "limit-exceeded", message)
    }

    pub fn time_limit(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "time-limit", message)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal",
            format!("The server failed: {cause}."),
        )
    }
}

impl From<Failure> for Error {
    fn from(
        Failure {
            code,
            message,
            fatal,
        }: Failure,
    ) -> Self {
        let is_ours = fatal
            || code.starts_with("gpu-")
            || ["panic", "internal", "out-of-memory"].contains(&&*code);
        Self::new(
            if is_ours {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                StatusCode::BAD_REQUEST
            },
            &code,
            message,
        )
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
