//! Opens one model on any engine: in a browser, in a native host or on a server.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};
use onnx_kiln_onnx::Graph;
use onnx_kiln_wire::{ErrorKind, Provider};

use super::browser::{self, Browser, Generator, Optimisation};
use super::choice::{Package, PackageFlags};
use super::engine::{Engine, Place};
use super::inputs::Conversation;
use super::native::{Host, Refusal};
use super::remote::Remote;
use super::subject::{Files, Subject};
use crate::config;
use crate::model::Model;

pub const WEB_PEER: &str = "onnxruntime-web";

/// What a package is compared with.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    /// onnxruntime-web, in a browser
    Web,
    /// Native ONNX Runtime, beside a native or remote engine
    Ort,
}

pub struct Lab {
    pub files: Files,
    package: Option<Package>,
    remote: Option<Remote>,
    /// Started at its first use.
    browser: OnceCell<Browser>,
}

impl Lab {
    /// `needed_peer` is the one without which the command cannot succeed.
    pub fn new(
        flags: &PackageFlags,
        model: &Model,
        graph: &Graph,
        needed_peer: Option<Peer>,
    ) -> Result<Self> {
        let engines = flags.local_engines()?;
        // Ahead of the build, which may take minutes.
        let needs_web_peer = needed_peer == Some(Peer::Web);
        if needs_web_peer || engines.iter().any(|engine| engine.place == Place::Browser) {
            browser::require_packages(needs_web_peer)?;
        }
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
            package: flags.package(model, engines)?,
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

    /// Whether this is a general engine. A server does not say.
    pub fn is_general(&self, engine: &Engine) -> bool {
        let is_local = !matches!(engine.place, Place::Remote(_));
        is_local
            && self
                .package
                .as_ref()
                .is_some_and(|package| package.is_general)
    }

    fn browser(&self) -> Result<&Browser> {
        match self.browser.get() {
            Some(browser) => Ok(browser),
            None => Browser::start().map(|browser| self.browser.get_or_init(|| browser)),
        }
    }

    /// The next worker starts in a new one, which has compiled no code and no shader.
    pub fn close_browser(&mut self) {
        self.browser.take();
    }

    /// `None` for a native GPU that this machine lacks, unless it was asked for by name.
    pub fn open(&self, engine: &Engine) -> Result<Option<Box<dyn Subject + '_>>> {
        let lacks_gpu = |error: &anyhow::Error| {
            error
                .downcast_ref()
                .is_some_and(|Refusal(failure)| failure.code == ErrorKind::GpuUnavailable.into())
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

    /// Loads a decoder through the package's `./ort`. Also names the hardware, where that is known.
    pub fn open_generator(
        &self,
        engine: &Engine,
        conversation: &Conversation,
    ) -> Result<(Generator<'_>, Option<String>)> {
        let package = self.package.as_ref().context("There is no package")?;
        // `./ort` would fall back to another engine, where this refuses.
        let device = self.open_in(Some(package), engine)?.device();
        let generator = self.browser()?.open_generator(
            Some(&package.dir),
            engine,
            &self.files,
            conversation,
        )?;
        Ok((generator, device))
    }

    /// Loads a decoder on onnxruntime-web, with the threads and the kind of device of `like`.
    pub fn open_peer_generator(
        &self,
        like: &Engine,
        conversation: &Conversation,
    ) -> Result<Generator<'_>> {
        self.browser()?
            .open_generator(None, like, &self.files, conversation)
    }

    /// Loads these files on onnxruntime-web's CPU, whose results are the reference.
    pub fn open_reference(&self, files: &Files) -> Result<Box<dyn Subject + '_>> {
        Ok(Box::new(self.browser()?.open_peer(
            false,
            1,
            Optimisation::On,
            files,
        )?))
    }

    /// The reference, running the graph node by node as the file has it.
    pub fn open_unoptimised_reference(&self) -> Result<Box<dyn Subject + '_>> {
        Ok(Box::new(self.browser()?.open_peer(
            false,
            1,
            Optimisation::Off,
            &self.files,
        )?))
    }

    /// Loads the model on the peer, with the threads and, where it has one, the kind of device of `like`.
    pub fn open_peer(&self, peer: Peer, like: &Engine) -> Result<Box<dyn Subject + '_>> {
        Ok(match (peer, like.place, &self.package) {
            (Peer::Web, ..) => Box::new(self.browser()?.open_peer(
                like.is_gpu(),
                like.threads,
                Optimisation::On,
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
