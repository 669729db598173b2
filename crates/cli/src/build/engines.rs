//! Compiles the engines that the cache lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use onnx_kiln_compiler::Compiled;
use onnx_kiln_wire::host_name;
use tempfile::TempDir;

use super::cargo::{self, Crate};
use super::settings::{Build, Settings};
use crate::cache::{self, Cache};
use crate::package::{BuiltEngine, EngineFiles};
use crate::progress::Step;
use crate::tools::{self, Tool};

/// What the engines are compiled from, beside the models.
const RUNTIME: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    "src",
    "crates/kernels",
    "crates/onnx",
    "crates/plan",
];
/// What the native host is compiled from, beside that.
const HOST: [&str; 3] = ["crates/host", "crates/server", "crates/wire"];
const NOT_LINKED: [&str; 3] = ["tests", "examples", "benches"];

pub struct Built {
    /// Equal for all engines of one runtime, compiler and set of graphs.
    pub id: String,
    pub engines: Vec<BuiltEngine>,
    /// Holds the engines that did not go into the cache.
    pub scratch: TempDir,
}

pub fn build(cache: &Cache, settings: &Settings, models: &[(String, Compiled)]) -> Result<Built> {
    let is_all_native = settings.builds.iter().all(Build::is_native);
    tools::require(if is_all_native {
        Tool::Rust
    } else {
        Tool::WasmToolchain
    })?;
    let root = cache::root();
    let graphs: BTreeMap<_, _> = models
        .iter()
        .map(|(_, model)| (&model.fingerprint, &*model.source))
        .collect();
    let sources: Vec<&str> = graphs.into_values().collect();
    let hashes = || anyhow::Ok([source_hash(&root, &RUNTIME)?, source_hash(&root, &HOST)?]);
    let [runtime, host] = hashes()?;
    let inputs = [
        env!("CARGO_PKG_VERSION"),
        &runtime,
        &cargo::rustc_version(cache)?,
        &settings.profile.to_string(),
    ];
    let id = cache::key(inputs.iter().chain(&sources));

    let entry = cache.entry("engines", &id)?;
    let scratch = TempDir::new_in(&entry)?;
    let cached = |build: &Build| {
        let host = if build.is_native() { &*host } else { "" };
        entry.join(format!(
            "{}-{}",
            build.name,
            cache::key([&format!("{build:?}"), host])
        ))
    };
    let _lock = settings
        .builds
        .iter()
        .any(|build| !cached(build).exists())
        .then(|| cache.lock("build"))
        .transpose()?;

    let finish = |build: &Build| -> Result<PathBuf> {
        let dir = scratch.path().join(&build.name);
        if !build.is_native() {
            bind(&dir)?;
        }
        // If the runtime was edited meanwhile, this engine may not be what its key describes.
        if hashes()? != [&*runtime, &*host] {
            return Ok(dir);
        }
        fs::rename(&dir, cached(build))?;
        Ok(cached(build))
    };
    // rustc spends most of an engine on one core, so wasm-bindgen works on the previous engine meanwhile.
    let engines = thread::scope(|scope| -> Result<Vec<BuiltEngine>> {
        let mut pending = Vec::new();
        for build in &settings.builds {
            if build.is_unoptimised {
                eprintln!(
                    "warning: The host is not optimised, as the environment asks. Do not ship it or time it."
                );
            }
            if cached(build).exists() {
                eprintln!("{} is up to date.", build.name);
                pending.push((build, None));
                continue;
            }
            let generated = Crate {
                dir: &entry.join("crate"),
                root: &root,
                sources: &sources,
            };
            let output = generated.compile(cache, &settings.profile, build)?;
            fs::create_dir(scratch.path().join(&build.name))?;
            fs::copy(
                output,
                scratch.path().join(&build.name).join(if build.is_native() {
                    host_name()
                } else {
                    RAW.into()
                }),
            )?;
            pending.push((build, Some(scope.spawn(|| finish(build)))));
        }
        let _step = pending
            .iter()
            .any(|(build, job)| job.is_some() && !build.is_native())
            .then(|| Step::start("Generating bindings".into()));
        let join = |(build, job): (
            &Build,
            Option<thread::ScopedJoinHandle<'_, Result<PathBuf>>>,
        )| {
            let dir = job.map_or_else(
                || Ok(cached(build)),
                |job| job.join().expect("binding does not panic"),
            )?;
            let files = match build.is_native() {
                true => EngineFiles::Host(dir.join(host_name())),
                false => EngineFiles::Web {
                    glue: dir.join("engine.js"),
                    wasm: dir.join("engine_bg.wasm"),
                },
            };
            Ok(BuiltEngine {
                name: build.name.clone(),
                files,
            })
        };
        pending.into_iter().map(join).collect()
    })?;
    Ok(Built {
        id,
        engines,
        scratch,
    })
}

/// rustc's output, before wasm-bindgen.
const RAW: &str = "raw.wasm";

fn bind(dir: &Path) -> Result<()> {
    let result = Command::new("wasm-bindgen")
        .args([
            "--target",
            "no-modules",
            "--no-typescript",
            "--remove-name-section",
            "--remove-producers-section",
        ])
        .args([
            "--no-demangle",
            "--out-name",
            "engine",
            "--out-dir",
            ".",
            RAW,
        ])
        .current_dir(dir)
        .output()
        .context("Cannot run wasm-bindgen. Run `npx onnx-kiln setup`")?;
    let complaint = String::from_utf8_lossy(&result.stderr);
    ensure!(
        result.status.success(),
        "wasm-bindgen failed ({}): {}",
        result.status,
        cargo::first_lines(&complaint)
    );
    Ok(fs::remove_file(dir.join(RAW))?)
}

fn source_hash(root: &Path, sources: &[&str]) -> Result<String> {
    let mut parts = Vec::new();
    for part in sources {
        let base = root.join(part);
        for file in cache::files_under(&base)? {
            if NOT_LINKED
                .iter()
                .any(|folder| file.starts_with(base.join(folder)))
            {
                continue;
            }
            parts.push(
                file.strip_prefix(root)?
                    .to_string_lossy()
                    .replace('\\', "/")
                    .into_bytes(),
            );
            parts.push(fs::read(&file).with_context(|| format!("Cannot read {}", file.display()))?);
        }
    }
    Ok(cache::key(parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtime_hash_follows_the_runtime_alone() {
        let root = tempfile::tempdir().unwrap();
        let hash_after_writing = |file: &str, text: &str| {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            source_hash(root.path(), &RUNTIME).ok()
        };
        let files = RUNTIME.map(|part| {
            if !part.starts_with("Cargo") {
                format!("{part}/deep/a.rs")
            } else {
                part.into()
            }
        });
        let mut last = files
            .iter()
            .map(|file| hash_after_writing(file, "old"))
            .fold(None, |_, hash| hash);
        assert_eq!(hash_after_writing("crates/kernels/tests/a.rs", "new"), last);
        for file in &files {
            let next = hash_after_writing(file, "new");
            assert!(next.is_some() && next != last, "{file}");
            last = next;
        }
    }
}
