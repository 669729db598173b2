//! A model, and the host that runs it.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::StatusCode;
use onnx_kiln_wire::{Device, Load, Loaded, Provider, Ran, Request, Run};
use tokio::sync::MappedMutexGuard;

use super::files::{Files, Sources};
use super::host::Host;
use super::pipe::{Body, Pipe};
use crate::error::{Error, Result};
use crate::quota::Account;
use crate::scheduler::{Scheduler, Work};

pub struct Model {
    host: Arc<Host>,
    name: String,
    pub files: Arc<Files>,
    /// The hardware that the last load found, or why it failed.
    last_load: Mutex<Result<String>>,
    /// Held by the one probe that is finding out whether the model loads.
    probing: Arc<tokio::sync::Mutex<()>>,
}

pub struct Outcome {
    pub ran: Ran,
    pub body: Bytes,
    pub device: String,
}

impl Model {
    pub fn new(host: Arc<Host>, name: &str, files: Arc<Files>) -> Arc<Self> {
        let last_load = Mutex::new(Ok(String::new()));
        Arc::new(Self {
            host,
            name: name.into(),
            files,
            last_load,
            probing: Arc::default(),
        })
    }

    /// The caller holds a turn.
    pub async fn load(&self) -> Result<Loaded> {
        self.load_into(&mut *self.host.pipe().await?).await
    }

    async fn load_into(&self, pipe: &mut Pipe) -> Result<Loaded> {
        let (files, provider) = (self.files.clone(), self.host.provider);
        let sources = tokio::task::spawn_blocking(move || files.sources(provider))
            .await
            .map_err(Error::internal)?;
        let Sources {
            model,
            external_data,
            body,
        } = sources?;
        let load = Load {
            key: self.name.clone(),
            name: self.name.clone(),
            device: if provider == Provider::Ort {
                Device::Cpu
            } else {
                self.host.options.device
            },
            model,
            external_data,
            sha256: None,
            free_dimension_overrides: Default::default(),
            refuse_software_gpu: false,
        };
        let loaded: Loaded = pipe.ask(&Request::Load(load), Body::Files(body)).await?;
        pipe.loaded.insert(self.name.clone());
        *self.last_load.lock().unwrap() = Ok(loaded.device.clone());
        Ok(loaded)
    }

    /// A live host that holds the model.
    async fn pipe(&self) -> Result<MappedMutexGuard<'_, Pipe>> {
        let restoring = async {
            let mut pipe = self.host.pipe().await?;
            if !pipe.loaded.contains(&self.name) {
                self.load_into(&mut pipe).await?;
            }
            Ok(pipe)
        };
        restoring.await.map_err(|error| {
            // No request is to blame, and another replica may do better.
            let error = Error {
                status: StatusCode::SERVICE_UNAVAILABLE,
                ..error
            };
            *self.last_load.lock().unwrap() = Err(error.clone());
            error
        })
    }

    /// The caller holds a turn. The run stops early once `abandoned` resolves.
    pub async fn run(
        &self,
        run: Run,
        inputs: &[Bytes],
        account: &Account,
        abandoned: impl Future<Output = ()>,
    ) -> Result<Outcome> {
        let mut pipe = self.pipe().await?;
        let request = Request::Run(Run {
            key: self.name.clone(),
            ..run
        });
        let (ran, body) = pipe
            .call(
                &request,
                Body::Parts(inputs),
                |bytes| account.charge(bytes),
                abandoned,
            )
            .await?;
        Ok(Outcome {
            ran,
            body: body.into(),
            device: self.last_load.lock().unwrap().clone()?,
        })
    }

    /// Fails as the next request would. No traffic comes to a replica that is not ready, so this is what loads the
    /// model again after its host has died.
    pub async fn readiness(self: &Arc<Self>, scheduler: &Arc<Scheduler>) -> Result<()> {
        if self.host.lacks(&self.name)
            && let Ok(probing) = self.probing.clone().try_lock_owned()
        {
            let (model, scheduler) = (self.clone(), scheduler.clone());
            // A probe that gives up must not cut the load short.
            let loading = tokio::spawn(async move {
                let _held = (probing, scheduler.turn(None, Work::Run).await);
                model.pipe().await.map(drop)
            });
            return loading.await.map_err(Error::internal)?;
        }
        self.last_load.lock().unwrap().clone().map(drop)
    }
}
