//! The place of one child process. One that has died is replaced when it is next needed.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use onnx_kiln_wire::{Hello, Provider, Request, ServeOptions};
use tokio::process::Command;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::pipe::{Body, Pipe};
use crate::error::{Error, Result};
use crate::units::seconds;

pub struct Host {
    program: PathBuf,
    pub provider: Provider,
    pub options: ServeOptions,
    max_memory_mb: Option<NonZeroU32>,
    pipe: Mutex<Option<Pipe>>,
}

impl Host {
    pub fn new(
        program: &Path,
        provider: Provider,
        options: &ServeOptions,
        max_memory_mb: Option<NonZeroU32>,
    ) -> Arc<Self> {
        let (program, options) = (program.into(), options.clone());
        Arc::new(Self {
            program,
            provider,
            options,
            max_memory_mb,
            pipe: Mutex::new(None),
        })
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
            let mut command = Command::new(&self.program);
            command.args(["pipe", "--provider", self.provider.name()]);
            command.args(
                self.options
                    .threads
                    .map(|threads| format!("--threads={threads}")),
            );
            command.args(
                self.max_memory_mb
                    .map(|mebibytes| format!("--max-memory-mb={mebibytes}")),
            );
            let mut pipe = Pipe::spawn(command, self.provider, seconds(self.options.run_timeout))?;
            let Hello { version, .. } = pipe.ask(&Request::Hello, Body::Parts(&[])).await?;
            if version != onnx_kiln_wire::VERSION {
                return Err(Error::internal(
                    "its compiler is another version of onnx-kiln",
                ));
            }
            *slot = Some(pipe);
        }
        Ok(MutexGuard::map(slot, |slot| {
            slot.as_mut().expect("started above")
        }))
    }
}
