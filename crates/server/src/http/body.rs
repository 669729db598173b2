//! Receives a request's body.

use std::num::NonZeroU32;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use onnx_kiln_wire::{Code, ServeOptions};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::{Error, Result};
use crate::quota::Account;
use crate::units::{mebibytes, seconds};

/// The average that a client must keep up, once `--client-timeout` has passed.
const MIN_BYTES_PER_SECOND: u64 = 4 << 10;
const LINGER: Duration = Duration::from_secs(10);

pub struct Limit {
    bytes: u64,
    flag: &'static str,
    mebibytes: NonZeroU32,
}

impl Limit {
    /// For a request that is followed by an upload of `extra` bytes.
    pub fn request(options: &ServeOptions, extra: u64) -> Self {
        Self {
            bytes: mebibytes(options.max_body_mb) + extra,
            flag: "--max-body-mb",
            mebibytes: options.max_body_mb,
        }
    }

    pub fn upload(options: &ServeOptions) -> Self {
        Self {
            bytes: mebibytes(options.max_upload_mb),
            flag: "--max-upload-mb",
            mebibytes: options.max_upload_mb,
        }
    }

    pub fn check(&self, length: u64) -> Result<()> {
        let Self {
            bytes,
            flag,
            mebibytes,
        } = self;
        if length > *bytes {
            return Err(Error::too_large(format!(
                "The body is too large: the limit is {mebibytes} MiB ({flag})."
            )));
        }
        Ok(())
    }
}

pub async fn receive(
    mut body: Body,
    limit: Limit,
    options: &ServeOptions,
    account: &Account,
) -> Result<Bytes> {
    limit.check(body.size_hint().lower())?;
    account.could_hold(body.size_hint().lower())?;
    let (started, patience) = (Instant::now(), seconds(options.client_timeout));
    let mut bytes = Vec::new();
    loop {
        let earned = started + Duration::from_secs(bytes.len() as u64 / MIN_BYTES_PER_SECOND);
        let data = match timeout_at(earned.min(Instant::now()) + patience, body.frame()).await {
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(error))) => {
                return Err(Error::invalid(format!("The body cannot be read: {error}.")));
            }
            Err(_) => {
                let message = format!(
                    "The body came too slowly, and stopped at {} bytes (--client-timeout).",
                    bytes.len()
                );
                return Err(Error::new(
                    StatusCode::REQUEST_TIMEOUT,
                    Code::TimeLimit,
                    message,
                ));
            }
        };
        limit.check((bytes.len() + data.len()) as u64)?;
        account.charge(data.len() as u64)?;
        bytes.extend_from_slice(&data);
    }
}

/// Makes a body that is dropped go on being read for a while. To close a socket with unread data resets it, and a
/// client that is still sending would see that instead of the 401, 413 or 429.
pub async fn linger(request: Request) -> Request {
    request.map(|body| Body::new(Lingering(body)))
}

struct Lingering(Body);

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if !self.0.is_end_stream() {
            let mut rest = std::mem::take(&mut self.0);
            tokio::spawn(timeout(LINGER, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}
