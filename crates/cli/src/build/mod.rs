//! `onnx-kiln build`: models to Rust, Rust to engines, engines to a package.

mod cargo;
mod catalog;
mod engines;
mod order;
mod output;
mod ready;
mod settings;
mod unoptimised;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use onnx_kiln_wire::host_path;

use crate::cache::{self, Cache};
use crate::download::Repository;
use crate::download::repository::{self, Dtype};
use crate::model::{CompileFlags, Model, Translation};
use crate::package::{self, Contents, EngineFiles};
use crate::progress::megabytes;
use catalog::Catalog;
pub use catalog::{GENERAL_PREFIX, General};
use output::Output;
pub use settings::{NATIVE, Settings};

/// Some static hosts refuse files over 25 MiB.
const LARGE_FILE: usize = 20 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// .onnx files, URLs, hf:owner/repo/path.onnx, or with --dtype hf:owner/repo
    #[arg(required_unless_present = "any", value_name = "MODEL")]
    models: Vec<String>,
    /// Of each hf:owner/repo, take the files that transformers.js fetches for these dtypes
    #[arg(long = "dtype", value_name = "DTYPE", value_delimiter = ',')]
    dtypes: Vec<Dtype>,
    /// Add the general engines, which run any other graph
    #[arg(long)]
    any: bool,
    /// The package's folder. Files that onnx-kiln did not write are never changed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Engines (webgpu, cpu, ndarray, native), or single builds such as cpu-relaxed
    #[arg(long, value_delimiter = ',', default_value = "webgpu,cpu,ndarray")]
    engines: Vec<String>,
    #[command(flatten)]
    flags: CompileFlags,
    /// The package's npm name [default: from the first model's file name]
    #[arg(long, value_parser = npm_name)]
    name: Option<String>,
    /// The package's version
    #[arg(long, default_value = "0.0.0", value_parser = npm_version)]
    version: String,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let started = Instant::now();
    let job = Job::new(&args.engines, &args.out)?;
    let models = compile_all(args)?;
    let stem = models.first().map_or("any", |model| &model.name);
    let name = args.name.clone().unwrap_or_else(|| default_name(stem));
    let general = args.any.then(|| General {
        fuse: args.flags.options().fuse,
    });
    let files = job.build(&models, general, &name, &args.version)?;
    for (file, bytes) in files
        .iter()
        .filter(|(file, _)| file.ends_with(".wasm") || *file == host_path())
    {
        let warning = if *bytes > LARGE_FILE && file.ends_with(".wasm") {
            "  (over 20 MiB: some static hosts refuse such files)"
        } else {
            ""
        };
        eprintln!("  {:>9}  {file}{warning}", megabytes(*bytes as u64));
    }
    eprintln!(
        "Wrote {name} to {} in {:.0} s.",
        args.out.display(),
        started.elapsed().as_secs_f64()
    );
    Ok(ExitCode::SUCCESS)
}

/// A build whose settings and destination have been checked, so that a mistake in them costs no compile time.
pub struct Job {
    settings: Settings,
    output: Output,
    shell: PathBuf,
}

impl Job {
    pub fn new(engines: &[String], out: &Path) -> Result<Self> {
        let root = cache::root();
        let shell = root.join("dist");
        ensure!(
            shell.is_dir(),
            "{} is missing. Run `npm ci` in {}.",
            shell.display(),
            root.display()
        );
        Ok(Self {
            settings: Settings::read(&root)?.select(engines)?,
            output: Output::open(out)?,
            shell,
        })
    }

    /// Writes the package, and returns the names and sizes of its files.
    pub fn build(
        &self,
        models: &[Translation],
        general: Option<General>,
        name: &str,
        version: &str,
    ) -> Result<Vec<(String, usize)>> {
        let cache = Cache::open()?;
        let catalog = Catalog::new(models, general);
        let built = match ready::engines(&self.settings, &catalog)? {
            Some(ready) => ready,
            None => engines::build(&cache, &self.settings, &catalog)?,
        };
        let contents = Contents {
            name,
            version,
            build_id: &built.id,
            models,
            is_general: general.is_some(),
            engines: &built.engines,
            shell: &self.shell,
        };
        let files = package::files(&contents)?;
        let _lock = cache.lock("package")?;
        self.output.replace(&files)?;
        cache.trim();
        Ok(files
            .into_iter()
            .map(|(file, bytes)| (file, bytes.len()))
            .collect())
    }
}

/// The native host for these models and any others, in the cache, and a claim that keeps it there for as long as it is
/// open.
pub fn host(models: &[Translation], general: General) -> Result<(PathBuf, File)> {
    let cache = Cache::open()?;
    let settings = Settings::read(&cache::root())?.select(&[NATIVE.into()])?;
    let built = engines::build(&cache, &settings, &Catalog::new(models, Some(general)))?;
    let claim = cache.claim("engines", &built.id)?;
    cache.trim();
    match built.engines.first().map(|engine| &engine.files) {
        Some(EngineFiles::Host(program)) if !program.starts_with(built.scratch.path()) => {
            Ok((program.clone(), claim))
        }
        _ => bail!("onnx-kiln's own source changed during the build. Run the command again."),
    }
}

/// The models of the command line, with each repository's in its place.
fn model_files(args: &Args) -> Result<Vec<String>> {
    let is_repository = |given: &String| Repository::named(given).is_some();
    ensure!(
        args.dtypes.is_empty() || args.models.iter().any(is_repository),
        "--dtype chooses among the files of a repository. Name one as hf:owner/repo."
    );
    let mut files = Vec::new();
    for given in &args.models {
        match Repository::named(given) {
            Some(named) => files.extend(repository::models(&named, &args.dtypes)?),
            None => files.push(given.clone()),
        }
    }
    Ok(files)
}

/// Compiles every model, so that one run reports all that cannot be built. Each gets a name of its own.
fn compile_all(args: &Args) -> Result<Vec<Translation>> {
    let options = args.flags.options();
    let mut models: Vec<Translation> = Vec::new();
    let mut failures = Vec::new();
    for given in &model_files(args)? {
        let model = match Model::locate(given).and_then(|model| model.translate(&options)) {
            Ok(model) => model,
            Err(error) => {
                failures.push(format!("{error:#}"));
                continue;
            }
        };
        let has_same_graph =
            |other: &&Translation| other.compiled.fingerprint == model.compiled.fingerprint;
        if let Some(twin) = models.iter().find(has_same_graph) {
            eprintln!(
                "{given} has the same graph as '{}', so they share their code.",
                twin.name
            );
        }
        let is_repeated = models
            .iter()
            .filter(has_same_graph)
            .any(|twin| twin.name == model.name);
        if !is_repeated {
            let name = free_name(&model.name, &models);
            models.push(Translation { name, ..model });
        }
    }
    if !failures.is_empty() {
        bail!(failures.join("\nerror: "));
    }
    Ok(models)
}

fn free_name(stem: &str, models: &[Translation]) -> String {
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names = std::iter::once(stem.to_owned()).chain(numbered);
    let is_free = |name: &String| models.iter().all(|model| model.name != *name);
    names.find(is_free).expect("the names do not end")
}

fn default_name(stem: &str) -> String {
    let stem = stem.to_ascii_lowercase();
    let words = stem
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.chain(["onnx"]).collect::<Vec<_>>().join("-")
}

fn npm_name(name: &str) -> Result<String, String> {
    let plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '_'])
            && part
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c))
    };
    let scoped = name.strip_prefix('@').and_then(|rest| rest.split_once('/'));
    let valid = name.len() <= 214
        && scoped.map_or(plain(name), |(scope, rest)| plain(scope) && plain(rest));
    valid
        .then(|| name.to_owned())
        .ok_or_else(|| "npm takes `name` or `@scope/name`, in a-z, 0-9 and - . _".into())
}

fn npm_version(version: &str) -> Result<String, semver::Error> {
    semver::Version::parse(version).map(|version| version.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_name_gives_a_name_that_npm_takes() {
        assert_eq!(
            default_name("My Model_v2 (final)"),
            "my-model-v2-final-onnx"
        );
        for stem in ["", "_x", "模型", ".hidden"] {
            assert!(npm_name(&default_name(stem)).is_ok(), "{stem}");
        }
    }

    #[test]
    fn names_that_npm_refuses_are_refused() {
        assert!(npm_name("@team/search.v2").is_ok());
        for name in ["", "Upper", "a b", "@team", "@/x", "a/b", "_private"] {
            assert!(npm_name(name).is_err(), "{name}");
        }
    }
}
