//! What `verify` and `bench` share: a model, a package that holds it, inputs, and a browser to run them in.

pub mod browser;
pub mod compare;
pub mod inputs;
pub mod tensor;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use onnx_kiln_compiler::Options;
use tempfile::TempDir;

use crate::build::{Plan, Settings};
use crate::model::{CompileFlags, Model};
use crate::{cache, package};

#[derive(clap::Args)]
pub struct PackageFlags {
    /// A built package that holds the model [default: build one]
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Engines, or single builds such as cpu-relaxed [default: all that the package has]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<String>,
    /// How many threads the threaded builds use
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..=64))]
    threads: u32,
    #[command(flatten)]
    pub compile: CompileFlags,
}

/// One engine build, and the worker settings that select it.
#[derive(Clone)]
pub struct Engine {
    pub name: String,
    pub threads: u32,
}

impl Engine {
    pub fn is_gpu(&self) -> bool {
        self.name == "webgpu"
    }
}

pub struct Package {
    pub dir: PathBuf,
    pub engines: Vec<Engine>,
    _scratch: Option<TempDir>,
}

impl PackageFlags {
    /// The package that was named, or else a new one.
    pub fn package(&self, model: &Model) -> Result<Package> {
        let settings = Settings::read(&cache::root())?;
        let builds = if self.engines.is_empty() { settings.builds } else { settings.select(&self.engines)?.builds };
        let builds: Vec<_> = builds.into_iter().filter(|build| !build.is_native()).collect();
        let engine = |name: String| Engine { threads: if name.ends_with("-threads") { self.threads } else { 1 }, name };
        let mut engines: Vec<_> = builds.iter().map(|build| engine(build.name.clone())).collect();
        let Some(dir) = &self.package else { return Package::build(model, &self.compile.options(), engines) };

        let (outlines, outline) = (package::outlines(dir)?, model.compile(&self.compile.options())?.outline);
        let fits = outlines.iter().any(|(_, built)| built.difference(&outline).is_none());
        ensure!(fits, "{} does not fit {}. `onnx-kiln check --package` says why.", model.given, dir.display());
        let has = |name: &str| dir.join(format!("{name}.wasm")).is_file();
        for wanted in self.engines.iter().map(|name| name.trim()) {
            let found = builds.iter().any(|build| (build.name == wanted || build.engine == wanted) && has(&build.name));
            ensure!(found, "{} has no {wanted} engine.", dir.display());
        }
        engines.retain(|engine| has(&engine.name));
        ensure!(!engines.is_empty(), "{} has no engines.", dir.display());
        Ok(Package { dir: dir.clone(), engines, _scratch: None })
    }
}

impl Package {
    /// Builds into a folder that goes with the result. The engines stay in the cache.
    pub fn build(model: &Model, options: &Options, engines: Vec<Engine>) -> Result<Self> {
        let scratch = TempDir::new()?;
        let names: Vec<_> = engines.iter().map(|engine| engine.name.clone()).collect();
        Plan::new(&names, scratch.path())?.build(&[(model.stem(), model.compile(options)?)], "model", "0.0.0")?;
        Ok(Self { dir: scratch.path().to_owned(), engines, _scratch: Some(scratch) })
    }
}
