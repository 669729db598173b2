//! The place of one child process. One that has died is replaced when it is next needed.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use onnx_kiln_wire::{Hello, Provider, Request, ServeOptions};
use tokio::process::Command;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::pipe::{Body, Pipe, TimeLimit, TimeLimits};
use crate::error::{Error, Result};

pub struct Host {
    program: PathBuf,
    pub provider: Provider,
    pub options: ServeOptions,
    time_limits: TimeLimits,
    max_memory_mb: Option<NonZeroU32>,
    pipe: Mutex<Option<Pipe>>,
}

impl Host {
    pub fn for_served(program: &Path, provider: Provider, options: &ServeOptions) -> Self {
        let limit = TimeLimit {
            seconds: options.run_timeout,
            flag: "--run-timeout",
        };
        Self {
            program: program.into(),
            provider,
            options: options.clone(),
            time_limits: TimeLimits {
                load: limit,
                run: limit,
            },
            max_memory_mb: None,
            pipe: Mutex::new(None),
        }
    }

    pub fn for_upload(program: &Path, provider: Provider, options: &ServeOptions) -> Self {
        let mut host = Self::for_served(program, provider, options);
        host.max_memory_mb = Some(options.upload_memory_mb);
        host.time_limits.load = TimeLimit {
            seconds: options.upload_timeout,
            flag: "--upload-timeout",
        };
        host
    }

    /// Fails if the provider cannot start.
    pub async fn greet(&self) -> Result<()> {
        self.pipe().await.map(drop)
    }

    /// Whether it is idle, and would have to load this model before it could run it.
    pub(super) fn lacks(&self, name: &str) -> bool {
        let holds = |pipe: &mut Pipe| pipe.is_usable() && pipe.loaded.contains(name);
        self.pipe
            .try_lock()
            .is_ok_and(|mut slot| !slot.as_mut().is_some_and(holds))
    }

    pub(super) async fn pipe(&self) -> Result<MappedMutexGuard<'_, Pipe>> {
        let mut slot = self.pipe.lock().await;
        slot.take_if(|pipe| !pipe.is_usable());
        if slot.is_none() {
            *slot = Some(self.start().await?);
        }
        Ok(MutexGuard::map(slot, |slot| {
            slot.as_mut().expect("started above")
        }))
    }

    async fn start(&self) -> Result<Pipe> {
        let mut command = Command::new(&self.program);
        command.args(["pipe", "--provider", self.provider.name()]);
        if let Some(threads) = self.options.threads {
            command.arg(format!("--threads={threads}"));
        }
        if let Some(mebibytes) = self.max_memory_mb {
            command.arg(format!("--max-memory-mb={mebibytes}"));
        }
        let mut pipe = Pipe::spawn(command, self.provider, self.time_limits)?;
        let hello: Hello = pipe.ask(&Request::Hello, Body::Parts(&[])).await?;
        if hello.version != onnx_kiln_wire::VERSION {
            return Err(Error::internal(
                "another version of onnx-kiln has replaced its program",
            ));
        }
        Ok(pipe)
    }
}
