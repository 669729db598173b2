//! The models that tenants have sent, by hash.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::StatusCode;
use onnx_kiln_wire::{Code, ErrorKind, Loaded, Provider, ServeOptions};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::hosts::{Files, Host, Model};
use crate::quota::Place;
use crate::scheduler::{Scheduler, Work};
use crate::tenant::Tenant;

#[derive(Clone, PartialEq)]
pub struct Key {
    pub tenant: Tenant,
    pub provider: Provider,
    /// In lower case.
    pub sha256: String,
}

/// A model in a host of its own.
pub struct Upload {
    pub model: Arc<Model>,
    pub signature: Loaded,
}

/// `None` until the load ends.
type Progress = watch::Receiver<Option<Result<Arc<Upload>>>>;

pub struct Uploads {
    /// The server's own.
    program: PathBuf,
    options: ServeOptions,
    scheduler: Arc<Scheduler>,
    /// The least recently used is first.
    shelf: Mutex<Vec<(Key, Progress)>>,
}

impl Uploads {
    pub fn new(program: &Path, options: &ServeOptions, scheduler: Arc<Scheduler>) -> Arc<Self> {
        Arc::new(Self {
            program: program.into(),
            options: options.clone(),
            scheduler,
            shelf: Mutex::default(),
        })
    }

    /// The upload, if it is ready.
    pub fn get(&self, key: &Key) -> Result<Arc<Upload>> {
        let progress = touch(&mut self.shelf.lock().unwrap(), key);
        progress
            .and_then(|progress| progress.borrow().clone())
            .unwrap_or_else(|| Err(missing(key)))
    }

    /// The upload, once it is ready. A `file` is loaded unless that is done or under way.
    pub async fn obtain(
        self: &Arc<Self>,
        key: &Key,
        file: Option<Bytes>,
        place: &Arc<Place>,
    ) -> Result<Arc<Upload>> {
        if let Some(file) = file.clone() {
            let found = self
                .scheduler
                .chore(move || Ok(format!("{:x}", Sha256::digest(file))))
                .await?;
            if found != key.sha256 {
                let message = format!("The upload has the sha256 {found}, not {}.", key.sha256);
                return Err(Error::bad(ErrorKind::ChecksumMismatch, message));
            }
        }
        let mut progress = {
            let mut shelf = self.shelf.lock().unwrap();
            match (touch(&mut shelf, key), file) {
                (Some(progress), _) => progress,
                (None, None) => return Err(missing(key)),
                (None, Some(file)) => {
                    let (done, progress) = watch::channel(None);
                    shelf.push((key.clone(), progress.clone()));
                    // The load outlives a client that gives up, so that its next try finds the result.
                    tokio::spawn(self.clone().load_and_shelve(
                        key.clone(),
                        file,
                        place.clone(),
                        done,
                    ));
                    progress
                }
            }
        };
        let loaded = progress
            .wait_for(Option::is_some)
            .await
            .map_err(Error::internal)?;
        loaded.clone().expect("waited for")
    }

    async fn load_and_shelve(
        self: Arc<Self>,
        key: Key,
        file: Bytes,
        _place: Arc<Place>,
        done: watch::Sender<Option<Result<Arc<Upload>>>>,
    ) {
        let loaded = self.load(&key, file).await.map(Arc::new);
        let mut shelf = self.shelf.lock().unwrap();
        let entry = shelf.extract_if(.., |(other, _)| *other == key).next();
        shelf.extend(entry.filter(|_| loaded.is_ok()));
        done.send_replace(Some(loaded));

        // Loads under way have places in the queue, which bounds them.
        let is_ready = |(_, progress): &&(Key, Progress)| progress.borrow().is_some();
        let ready: Vec<&Key> = shelf.iter().filter(is_ready).map(|(key, _)| key).collect();
        let owners: Vec<Tenant> = ready.iter().map(|key| key.tenant).collect();
        if let Some(at) = surplus(&owners, self.options.max_uploads.get() as usize) {
            let oldest = ready[at].clone();
            shelf.retain(|(key, _)| *key != oldest);
        }
    }

    /// Only the upload's own host parses the file, so one that exhausts a reader or a pass costs no more than that host.
    async fn load(&self, key: &Key, file: Bytes) -> Result<Upload> {
        let sha256 = key.sha256.clone();
        let keep = move || Files::uploaded(&file, &sha256);
        let files = self.scheduler.chore(keep).await?;
        let host = Host::for_upload(&self.program, key.provider, &self.options);
        let model = Model::new(host.into(), "The upload", files.into());

        let _turn = self.scheduler.turn(key.tenant, Work::Upload).await;
        match model.load().await {
            Ok(signature) => Ok(Upload { model, signature }),
            Err(error) if error.code == Code::ExternalDataMissing => Err(Error::bad(
                error.code,
                "The upload refers to external data, but may read no file of the server. Save it as one .onnx file.",
            )),
            Err(error) => Err(error),
        }
    }
}

fn touch(shelf: &mut Vec<(Key, Progress)>, key: &Key) -> Option<Progress> {
    let entry = shelf.extract_if(.., |(other, _)| other == key).next()?;
    shelf.push(entry.clone());
    Some(entry.1)
}

/// Which upload must go, given their owners in order of last use: the oldest of the tenant that has the most.
fn surplus(owners: &[Tenant], capacity: usize) -> Option<usize> {
    let count = |tenant: &Tenant| owners.iter().filter(|owner| *owner == tenant).count();
    let most = owners.iter().map(count).max()?;
    let is_over = owners.len() > capacity || most > capacity.div_ceil(4);
    owners
        .iter()
        .position(|owner| is_over && count(owner) == most)
}

/// The same whether or not another tenant has it.
fn missing(key: &Key) -> Error {
    let remedy = "Send the request again with the .onnx file after its body, and the file's size in X-Spec-Length";
    Error::new(
        StatusCode::NOT_FOUND,
        Code::SpecMissing,
        format!("This server lacks the spec {}. {remedy}.", key.sha256),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tenant_with_the_most_uploads_loses_its_oldest() {
        let goes = |owners: &str| {
            surplus(
                &owners
                    .bytes()
                    .map(|name| Some(name.into()))
                    .collect::<Vec<_>>(),
                8,
            )
        };
        assert_eq!(goes(""), None);
        assert_eq!(goes("aabbccdd"), None);
        assert_eq!(goes("abbab"), Some(1));
        assert_eq!(goes("abcdefegh"), Some(4));
        assert_eq!(goes("abcdefghi"), Some(0));
    }
}
