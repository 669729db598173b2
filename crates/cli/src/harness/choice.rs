//! The flags that choose a package and its engines.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use onnx_kiln_wire::Device;
use tempfile::TempDir;

use super::engine::{Engine, Place};
use crate::build::{General, Job, NATIVE, Settings};
use crate::model::{CompileFlags, Model, Translation};
use crate::{cache, package};

/// One build holds both.
const NATIVE_ENGINES: [(&str, Device); 2] =
    [("native-cpu", Device::Cpu), ("native-gpu", Device::Gpu)];

#[derive(clap::Args)]
pub struct PackageFlags {
    /// A built package that holds the model [default: build one]
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Run the general engines, instead of compiling the model
    #[arg(long, conflicts_with_all = ["package", "dims"])]
    any: bool,
    /// Engines, or single builds such as cpu-relaxed and native-cpu [default: all that the package has]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<String>,
    /// How many threads the threaded builds and native-cpu use
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=64))]
    threads: u32,
    /// Run on the servers that kiln.yaml names, and locally only with --package, --any or --engines
    #[arg(long)]
    pub remote: bool,
    /// The file that names the servers [default: kiln.yaml, here or in a folder above]
    #[arg(long, value_name = "FILE", requires = "remote")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub compile: CompileFlags,
}

pub struct Package {
    pub dir: PathBuf,
    pub engines: Vec<Engine>,
    /// Whether the model runs on its general engines.
    pub is_general: bool,
    _scratch: Option<TempDir>,
}

impl PackageFlags {
    /// The engines that a name in `--engines` stands for.
    fn named(&self, name: &str) -> Result<Vec<Engine>> {
        let natives = NATIVE_ENGINES
            .iter()
            .filter(|(own, _)| name == NATIVE || name == *own);
        let mut engines: Vec<_> = natives
            .map(|&(own, device)| {
                let threads = if device == Device::Cpu {
                    self.threads
                } else {
                    1
                };
                Engine {
                    name: own.into(),
                    threads,
                    place: Place::Native(device),
                    is_optional: name != own,
                }
            })
            .collect();
        if engines.is_empty() {
            let builds = Settings::read(&cache::root())?
                .select(&[name.into()])?
                .builds;
            for build in builds {
                let threads = build.name.ends_with("-threads").then_some(self.threads);
                let engine = Engine {
                    name: build.name,
                    threads: threads.unwrap_or(1),
                    place: Place::Browser,
                    is_optional: false,
                };
                // With one thread, a worker takes the build without threads.
                engines.extend((threads != Some(1)).then_some(engine));
            }
        }
        ensure!(!engines.is_empty(), "{name} needs --threads 2 or more.");
        Ok(engines)
    }

    /// The engines to run on this machine.
    pub fn local_engines(&self) -> Result<Vec<Engine>> {
        let names = match (&self.engines[..], &self.package) {
            ([], None) if self.remote && !self.any => return Ok(Vec::new()),
            ([], None) => vec!["webgpu", "cpu", "ndarray"],
            ([], Some(_)) => vec!["webgpu", "cpu", "ndarray", NATIVE],
            (given, _) => given.iter().map(|name| name.trim()).collect(),
        };
        let mut engines = Vec::<Engine>::new();
        for name in names {
            let mut named = self.named(name)?;
            if let Some(dir) = &self.package {
                named.retain(|engine| package::has(dir, engine.build()));
                let is_lacking = named.is_empty() && !self.engines.is_empty() && dir.is_dir();
                ensure!(!is_lacking, "{} has no {name} engine.", dir.display());
            }
            named.retain(|engine| engines.iter().all(|taken| taken.name != engine.name));
            engines.extend(named);
        }
        Ok(engines)
    }

    /// The package that was named, or else a new one with these engines, if there are any.
    pub fn package(&self, model: &Model, engines: Vec<Engine>) -> Result<Option<Package>> {
        let options = self.compile.options();
        let Some(dir) = &self.package else {
            if engines.is_empty() {
                return Ok(None);
            }
            let translation = model.translate(&options)?;
            let package = if self.any {
                Package::build(&[], Some(General { fuse: options.fuse }), engines)
            } else {
                Package::build(&[translation], None, engines)
            };
            return package.map(Some);
        };

        let (outlines, outline) = (
            package::outlines(dir)?,
            model.translate(&options)?.compiled.outline,
        );
        let fits = outlines
            .iter()
            .any(|(_, built)| built.difference(&outline).is_none());
        ensure!(
            fits || package::is_general(dir)?,
            "{} does not fit {}. `onnx-kiln check --package` says why.",
            model.given,
            dir.display()
        );
        ensure!(!engines.is_empty(), "{} has no engines.", dir.display());
        Ok(Some(Package {
            dir: dir.clone(),
            engines,
            is_general: !fits,
            _scratch: None,
        }))
    }
}

impl Package {
    /// Builds into a folder that goes with the result. The engines stay in the cache.
    pub fn build(
        models: &[Translation],
        general: Option<General>,
        engines: Vec<Engine>,
    ) -> Result<Self> {
        let scratch = TempDir::new()?;
        let names: Vec<_> = engines
            .iter()
            .map(|engine| engine.build().to_owned())
            .collect();
        Job::new(&names, scratch.path())?.build(models, general, "model", "0.0.0")?;
        Ok(Self {
            dir: scratch.path().to_owned(),
            engines,
            is_general: general.is_some(),
            _scratch: Some(scratch),
        })
    }
}
