//! One running `onnx-kiln-host pipe`.

use std::collections::HashSet;
use std::fs::File;
use std::future::pending;
use std::io;
use std::num::NonZeroU32;
use std::process::Stdio;
use std::time::Duration;

use axum::http::StatusCode;
use onnx_kiln_wire::{Code, Provider, Reply, Request, TOKEN_VARIABLE, frame};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::error::{Error, Result};
use crate::units::seconds;

/// A host takes a longer message for a broken stream, so a request with endless names must not reach it.
const MAX_HEAD_BYTES: usize = 1 << 20;
/// ONNX Runtime's host does not heed `Cancel`, so it is killed if it takes longer than this to finish.
const REFERENCE_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct TimeLimit {
    pub seconds: NonZeroU32,
    pub flag: &'static str,
}

#[derive(Clone, Copy)]
pub struct TimeLimits {
    /// For the host's start, and for each load.
    pub load: TimeLimit,
    pub run: TimeLimit,
}

/// Dropping it kills the process.
pub struct Pipe {
    provider: Provider,
    child: Child,
    requests: BufWriter<ChildStdin>,
    replies: BufReader<ChildStdout>,
    time_limits: TimeLimits,
    /// False from the start of a call to its end, so that a host whose call was cut short is never used again.
    in_step: bool,
    /// The keys of its sessions.
    pub loaded: HashSet<String>,
}

/// What follows a request's JSON.
pub enum Body<'a> {
    Parts(&'a [axum::body::Bytes]),
    /// Each whole, and at its start.
    Files(Vec<File>),
}

impl Body<'_> {
    fn length(&self) -> io::Result<u64> {
        match self {
            Self::Parts(parts) => Ok(parts.iter().map(|part| part.len() as u64).sum()),
            Self::Files(files) => files.iter().map(|file| Ok(file.metadata()?.len())).sum(),
        }
    }
}

impl Pipe {
    pub fn spawn(
        mut command: Command,
        provider: Provider,
        time_limits: TimeLimits,
    ) -> Result<Self> {
        // In a process group of its own, Ctrl-C does not reach it.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
        let mut child = command
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| Error::internal(format_args!("cannot start a host: {error}")))?;
        let requests = BufWriter::new(child.stdin.take().expect("piped"));
        let replies = BufReader::new(child.stdout.take().expect("piped"));
        Ok(Self {
            provider,
            child,
            requests,
            replies,
            time_limits,
            in_step: true,
            loaded: HashSet::new(),
        })
    }

    pub fn is_usable(&mut self) -> bool {
        self.in_step && matches!(self.child.try_wait(), Ok(None))
    }

    /// For a request whose reply has no body.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        body: Body<'_>,
    ) -> Result<T> {
        self.call(request, body, |_| Ok(()), pending())
            .await
            .map(|(reply, _)| reply)
    }

    /// Returns the reply and its body. `admit` gets the body's length first, and may refuse it. Once `abandoned`
    /// resolves, the host is asked to stop.
    pub async fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        body: Body<'_>,
        admit: impl FnOnce(u64) -> Result<()>,
        abandoned: impl Future<Output = ()>,
    ) -> Result<(T, Vec<u8>)> {
        let head = frame::head(request, body.length().map_err(Error::internal)?);
        if head.len() > MAX_HEAD_BYTES {
            return Err(Error::too_large(
                "The names and shapes of the request's tensors are past the limit of 1 MiB.",
            ));
        }
        self.in_step = false;
        let time_limit = match request {
            Request::Run(_) => self.time_limits.run,
            _ => self.time_limits.load,
        };
        let exchange = async {
            self.send(&head, body).await?;
            self.await_reply(abandoned).await?;
            self.receive(admit).await
        };
        let outcome = tokio::time::timeout(seconds(time_limit.seconds), exchange).await;
        if !self.in_step {
            let _ = self.child.start_kill();
        }
        match outcome {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) => {
                let cause = self
                    .child
                    .wait()
                    .await
                    .map_or_else(|_| error.to_string(), |status| status.to_string());
                let message = format!(
                    "The model's host crashed ({cause}). The next request starts a new one."
                );
                Err(Error::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    Code::HostCrashed,
                    message,
                ))
            }
            Err(_) => Err(Error::time_limit(format!(
                "The model was stopped at the time limit of {} s ({}).",
                time_limit.seconds, time_limit.flag
            ))),
        }
    }

    async fn send(&mut self, head: &[u8], body: Body<'_>) -> io::Result<()> {
        self.requests.write_all(head).await?;
        match body {
            Body::Parts(parts) => {
                for part in parts {
                    self.requests.write_all(part).await?;
                }
            }
            Body::Files(files) => {
                for file in files.into_iter().map(tokio::fs::File::from_std) {
                    tokio::io::copy_buf(
                        &mut BufReader::with_capacity(1 << 20, file),
                        &mut self.requests,
                    )
                    .await?;
                }
            }
        }
        self.requests.flush().await
    }

    async fn await_reply(&mut self, abandoned: impl Future<Output = ()>) -> io::Result<()> {
        tokio::select! {
            started = self.replies.fill_buf() => return started.map(drop),
            () = abandoned => {}
        }
        match self.provider {
            Provider::Burn => {
                self.send(&frame::head(&Request::Cancel, 0), Body::Parts(&[]))
                    .await
            }
            Provider::Ort => tokio::time::timeout(REFERENCE_GRACE, self.replies.fill_buf())
                .await?
                .map(drop),
        }
    }

    async fn receive<T: DeserializeOwned>(
        &mut self,
        admit: impl FnOnce(u64) -> Result<()>,
    ) -> io::Result<Result<(T, Vec<u8>)>> {
        let mut prefix = [0; frame::PREFIX_BYTES];
        self.replies.read_exact(&mut prefix).await?;
        let (json_bytes, body_bytes) = frame::lengths(prefix)?;
        let mut json = vec![0; json_bytes];
        self.replies.read_exact(&mut json).await?;
        let reply: Reply<T> = serde_json::from_slice(&json)?;
        let body = match admit(body_bytes) {
            Ok(()) => {
                let mut body = vec![0; body_bytes as usize];
                self.replies.read_exact(&mut body).await?;
                Ok(body)
            }
            Err(refusal) => {
                tokio::io::copy(
                    &mut (&mut self.replies).take(body_bytes),
                    &mut tokio::io::sink(),
                )
                .await?;
                Err(refusal)
            }
        };
        self.in_step = !matches!(&reply, Reply::Error(failure) if failure.fatal);
        Ok(match reply {
            Reply::Ok(reply) => body.map(|body| (reply, body)),
            Reply::Error(failure) => Err(failure.into()),
        })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_host_stays_in_step_after_a_panic_or_a_refused_body_but_not_after_a_fatal_error() {
        let panic = |fatal| json!({ "error": { "code": "panic", "message": "", "fatal": fatal } });
        let mut replies = tempfile::NamedTempFile::new().unwrap();
        for (reply, body) in [
            (panic(false), ""),
            (json!({ "ok": 1 }), "long"),
            (json!({ "ok": 2 }), "b"),
            (panic(true), ""),
        ] {
            frame::write(&mut replies, &reply, &[body.as_bytes()]).unwrap();
        }
        let mut host = Command::new("cat");
        host.arg(replies.path()).arg("-");
        let limit = TimeLimit {
            seconds: NonZeroU32::new(30).unwrap(),
            flag: "",
        };
        let limits = TimeLimits {
            load: limit,
            run: limit,
        };
        let mut pipe = Pipe::spawn(host, Provider::Burn, limits).unwrap();
        for (expected, is_usable) in [
            (Err(500), true),
            (Err(413), true),
            (Ok((2, b"b".to_vec())), true),
            (Err(500), false),
        ] {
            let admit = |bytes| {
                if bytes > 1 {
                    Err(Error::too_large(""))
                } else {
                    Ok(())
                }
            };
            let reply = pipe
                .call::<u8>(&Request::Stats, Body::Parts(&[]), admit, pending())
                .await;
            assert_eq!(
                (
                    reply.map_err(|error| error.status.as_u16()),
                    pipe.is_usable()
                ),
                (expected, is_usable)
            );
        }
    }
}
