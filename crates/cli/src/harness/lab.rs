//! Opens one model on any engine: in a browser, in a native host or on a server.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use onnx_kiln_onnx::Graph;
use onnx_kiln_wire::Provider;

use super::browser::Browser;
use super::native::{Host, Refusal};
use super::remote::Remote;
use super::tensor::Tensors;
use super::{Engine, Package, PackageFlags, Place};
use crate::config;
use crate::model::Model;

pub type Metrics = BTreeMap<String, f64>;

/// A model that is loaded somewhere.
pub trait Subject {
    /// From the start of its worker or process until the model was loaded.
    fn load_ms(&self) -> f64;

    /// The hardware, where it is known.
    fn device(&self) -> Option<String>;

    /// The outputs, and the round trip's milliseconds.
    fn run(&mut self, inputs: &Tensors) -> Result<(Tensors, f64)>;

    /// Repeats the last run, at least once and for `ms`, and returns the milliseconds of each.
    fn time(&mut self, ms: f64) -> Result<Vec<f64>>;

    /// Asked once, after the first run.
    fn code_bytes(&mut self) -> Result<Option<u64>>;

    /// What else it can measure, after the timings. `other_inputs` are those of the other cases.
    fn metrics(&mut self, other_inputs: &[&Tensors]) -> Result<Metrics>;
}

/// What a package is compared with.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    /// onnxruntime-web, in a browser
    Web,
    /// Native ONNX Runtime, beside a native or remote engine
    Ort,
}

/// A model's files.
#[derive(Clone)]
pub struct Files {
    pub graph: PathBuf,
    /// Where the external data lies.
    pub folder: PathBuf,
    pub external: Vec<String>,
}

pub struct Lab {
    pub files: Files,
    package: Option<Package>,
    remote: Option<Remote>,
    /// Started at its first use.
    browser: OnceCell<Browser>,
}

impl Lab {
    pub fn new(flags: &PackageFlags, model: &Model, graph: &Graph) -> Result<Self> {
        let files = Files {
            graph: model.path.clone(),
            folder: model.folder().into(),
            external: model.external_files(graph)?,
        };
        let connect = || {
            Remote::connect(
                &config::Remote::read(flags.config.as_deref())?,
                &model.stem(),
                &files,
            )
        };
        let remote = flags.remote.then(connect).transpose()?;
        Ok(Self {
            package: flags.package(model)?,
            files,
            remote,
            browser: OnceCell::new(),
        })
    }

    /// The package's engines, then these providers on the servers. Says which of those no server has.
    pub fn engines(&self, providers: &[Provider]) -> Vec<Engine> {
        let mut engines = self
            .package
            .iter()
            .flat_map(|package| package.engines.clone())
            .collect::<Vec<_>>();
        for (remote, &provider) in self
            .remote
            .iter()
            .flat_map(|remote| std::iter::repeat(remote).zip(providers))
        {
            match remote.has(provider) || provider == Provider::Burn {
                true => engines.push(Engine::remote(provider)),
                false => eprintln!(
                    "Skipping the provider '{}', which no endpoint has.",
                    provider.name()
                ),
            }
        }
        engines
    }

    fn browser(&self) -> Result<&Browser> {
        match self.browser.get() {
            Some(browser) => Ok(browser),
            None => Browser::start().map(|browser| self.browser.get_or_init(|| browser)),
        }
    }

    /// `None` for a native GPU that this machine lacks, unless it was asked for by name.
    pub fn open(&self, engine: &Engine) -> Result<Option<Box<dyn Subject + '_>>> {
        let lacks_gpu = |error: &anyhow::Error| {
            error
                .downcast_ref()
                .is_some_and(|Refusal(failure)| failure.code == "gpu-unavailable")
        };
        match self.open_in(self.package.as_ref(), engine) {
            Err(error) if engine.is_optional && lacks_gpu(&error) => {
                eprintln!("Skipping {}. {error}", engine.name);
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// Loads the model on exactly this engine of that package.
    pub fn open_in(
        &self,
        package: Option<&Package>,
        engine: &Engine,
    ) -> Result<Box<dyn Subject + '_>> {
        let dir = || {
            package
                .map(|package| &package.dir)
                .context("There is no package")
        };
        Ok(match engine.place {
            Place::Browser => Box::new(self.browser()?.open(dir()?, engine, &self.files)?),
            Place::Native(device) => Box::new(Host::open(
                dir()?,
                Provider::Burn,
                device,
                engine.threads,
                &self.files,
            )?),
            Place::Remote(provider) => Box::new(
                self.remote
                    .as_ref()
                    .context("There is no server")?
                    .open(provider)?,
            ),
        })
    }

    /// Loads these files on onnxruntime-web's CPU, whose results are the reference.
    pub fn open_reference(&self, files: &Files) -> Result<Box<dyn Subject + '_>> {
        Ok(Box::new(self.browser()?.open_peer(false, 1, files)?))
    }

    /// Loads the model on the peer, with the threads and, where it has one, the kind of device of `like`.
    pub fn open_peer(&self, peer: Peer, like: &Engine) -> Result<Box<dyn Subject + '_>> {
        Ok(match (peer, like.place, &self.package) {
            (Peer::Web, ..) => Box::new(self.browser()?.open_peer(
                like.is_gpu(),
                like.threads,
                &self.files,
            )?),
            (Peer::Ort, Place::Native(_), Some(Package { dir, .. })) => Box::new(Host::open(
                dir,
                Provider::Ort,
                onnx_kiln_wire::Device::Cpu,
                like.threads,
                &self.files,
            )?),
            (Peer::Ort, Place::Remote(_), _) => {
                self.open_in(None, &Engine::remote(Provider::Ort))?
            }
            (Peer::Ort, ..) => bail!(
                "--peer=ort goes with --engines native or --remote, not with {}.",
                like.name
            ),
        })
    }
}
