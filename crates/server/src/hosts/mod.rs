//! The child processes that hold the models. One that has died is replaced when it is next needed.

mod group;
mod pipe;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::StatusCode;
use onnx_kiln_wire::{Device, Hello, Load, Loaded, Provider, Ran, Request, Run, ServeOptions, Source};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::quota::Account;
pub use group::Group;
use pipe::{Body, Pipe};

pub fn provider_name(provider: Provider) -> &'static str {
    match provider {
        Provider::Burn => "burn",
        Provider::Ort => "ort",
    }
}

pub async fn hash_file(path: &Path) -> Result<String> {
    let unreadable = |error| Error::bad("file-unreadable", format!("{} cannot be read: {error}.", path.display()));
    let mut file = BufReader::with_capacity(1 << 20, File::open(path).await.map_err(unreadable)?);
    let mut hash = Sha256::new();
    while let chunk @ [_, ..] = file.fill_buf().await.map_err(unreadable)? {
        hash.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(format!("{:x}", hash.finalize()))
}

pub struct Host {
    program: PathBuf,
    provider: Provider,
    options: ServeOptions,
    pipe: Mutex<Option<Pipe>>,
}

impl Host {
    pub fn new(program: &Path, provider: Provider, options: &ServeOptions) -> Arc<Self> {
        Arc::new(Self { program: program.into(), provider, options: options.clone(), pipe: Mutex::new(None) })
    }

    /// Fails if the provider cannot start.
    pub async fn greet(&self) -> Result<()> {
        self.pipe().await.map(drop)
    }

    async fn pipe(&self) -> Result<MappedMutexGuard<'_, Pipe>> {
        let mut slot = self.pipe.lock().await;
        slot.take_if(|pipe| !pipe.is_usable());
        if slot.is_none() {
            let mut command = Command::new(&self.program);
            command.args(["pipe", "--provider", provider_name(self.provider)]);
            command.args(self.options.threads.map(|threads| format!("--threads={threads}")));
            let mut pipe = Pipe::spawn(command, crate::seconds(self.options.run_timeout))?;
            let (Hello { version, .. }, _) = pipe.call(&Request::Hello, Body::Parts(&[]), |_| Ok(())).await?;
            if version != onnx_kiln_wire::VERSION {
                return Err(Error::internal("its compiler is another version of onnx-kiln"));
            }
            *slot = Some(pipe);
        }
        Ok(MutexGuard::map(slot, |slot| slot.as_mut().expect("started above")))
    }
}

/// A model, and the host that runs it. The caller of each method holds a turn.
pub struct Model {
    host: Arc<Host>,
    name: String,
    file: PathBuf,
    pub sha256: String,
    /// Holds an upload's file and program for as long as its host may have to start again.
    upload: Option<Arc<TempDir>>,
    /// The hardware, as of the last load.
    device: std::sync::Mutex<String>,
}

pub struct Outcome {
    pub ran: Ran,
    pub body: Bytes,
    pub device: String,
}

impl Model {
    pub fn served(host: Arc<Host>, name: &str, file: &Path, sha256: &str) -> Arc<Self> {
        let (name, file, sha256) = (name.into(), file.into(), sha256.into());
        Arc::new(Self { host, name, file, sha256, upload: None, device: Default::default() })
    }

    pub fn uploaded(host: Arc<Host>, file: &Path, sha256: &str, folder: Arc<TempDir>) -> Arc<Self> {
        let (name, file, sha256) = ("The upload".into(), file.into(), sha256.into());
        Arc::new(Self { host, name, file, sha256, upload: Some(folder), device: Default::default() })
    }

    pub async fn load(&self) -> Result<Loaded> {
        self.load_into(&mut *self.host.pipe().await?).await
    }

    async fn load_into(&self, pipe: &mut Pipe) -> Result<Loaded> {
        let mut upload;
        // A host that gets bytes has no folder in which to look for external data.
        let (model, body) = if self.upload.is_some() {
            upload = File::open(&self.file).await.map_err(Error::internal)?;
            let length = upload.metadata().await.map_err(Error::internal)?.len();
            (Source::Bytes(length), Body::Stream(&mut upload, length))
        } else {
            (Source::File(self.file.clone()), Body::Parts(&[]))
        };
        let load = Load {
            key: self.name.clone(),
            name: self.name.clone(),
            device: if self.host.provider == Provider::Ort { Device::Cpu } else { self.host.options.device },
            model,
            external_data: Vec::new(),
            sha256: None,
            free_dimension_overrides: Default::default(),
            refuse_software_gpu: false,
        };
        let (loaded, _) = pipe.call::<Loaded>(&Request::Load(load), body, |_| Ok(())).await?;
        pipe.loaded.insert(self.name.clone());
        self.device.lock().unwrap().clone_from(&loaded.device);
        Ok(loaded)
    }

    pub async fn run(&self, run: Run, inputs: &[Bytes], account: &Account) -> Result<Outcome> {
        // The request is not to blame for a failure before its run, and another replica may do better.
        let unavailable = |error| Error { status: StatusCode::SERVICE_UNAVAILABLE, ..error };
        let mut pipe = self.host.pipe().await.map_err(unavailable)?;
        if !pipe.loaded.contains(&self.name) {
            if hash_file(&self.file).await.map_err(unavailable)? != self.sha256 {
                let message =
                    format!("The file of '{}' has changed. Restart the server to serve the new one.", self.name);
                return Err(unavailable(Error::bad("checksum-mismatch", message)));
            }
            self.load_into(&mut pipe).await.map_err(unavailable)?;
        }
        let request = Request::Run(Run { key: self.name.clone(), ..run });
        let (ran, body) = pipe.call(&request, Body::Parts(inputs), |bytes| account.charge(bytes)).await?;
        Ok(Outcome { ran, body: body.into(), device: self.device.lock().unwrap().clone() })
    }
}
