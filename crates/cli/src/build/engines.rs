//! Compiles the engines that the cache lacks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use onnx_kiln_wire::host_name;
use tempfile::TempDir;

use super::cargo::{self, Crate};
use super::catalog::Catalog;
use super::order;
use super::settings::{Build, Settings};
use crate::cache::{self, Cache};
use crate::package::{BuiltEngine, EngineFiles};
use crate::progress::Step;
use crate::tools::{self, Tool};

/// What every engine is compiled from.
const RUNTIME: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    "src",
    "crates/kernels",
    "crates/onnx",
    "crates/plan",
];
/// What adds to that for compiled models, for the general engine, and for the native host.
const CODEGEN: [&str; 1] = ["crates/codegen"];
const GENERAL: [&str; 1] = ["crates/compiler"];
const HOST: [&str; 3] = ["crates/host", "crates/server", "crates/wire"];
const NOT_LINKED: [&str; 3] = ["tests", "examples", "benches"];

pub struct Built {
    /// Equal for all engines of one runtime, compiler and catalog. The native host lies in the cache entry of this name.
    pub id: String,
    pub engines: Vec<BuiltEngine>,
    /// Holds the engines that did not go into the cache.
    pub scratch: TempDir,
}

/// What decides an engine's bytes, beside its catalog and its build.
struct Toolchain {
    root: PathBuf,
    rustc: String,
    profile: String,
}

impl Toolchain {
    /// Names the cache entry that holds all builds of a catalog. It follows the sources as they are now.
    fn id(&self, catalog: &Catalog<'_>) -> Result<String> {
        let mut sources = RUNTIME.to_vec();
        if catalog.has_compiled() {
            sources.extend(CODEGEN);
        }
        if catalog.general.is_some() {
            sources.extend(GENERAL);
        }
        let sources = source_hash(&self.root, &sources)?;
        Ok(cache::key([
            env!("CARGO_PKG_VERSION"),
            &sources,
            &self.rustc,
            &self.profile,
            &catalog.key,
        ]))
    }

    /// Where the cache holds an engine.
    fn folder(&self, cache: &Cache, catalog: &Catalog<'_>, build: &Build) -> Result<PathBuf> {
        let host = source_hash(&self.root, if build.is_native() { &HOST } else { &[] })?;
        let key = cache::key([format!("{build:?}"), cargo::LTO_FLAGS.join(" "), host]);
        let entry = cache.entry("engines", &self.id(catalog)?)?;
        Ok(entry.join(format!("{}-{key}", build.name)))
    }
}

struct Engine<'a> {
    name: String,
    build: &'a Build,
    catalog: &'a Catalog<'a>,
    /// In the cache, where it may still be missing.
    folder: PathBuf,
}

impl Engine<'_> {
    fn in_folder(&self, folder: &Path) -> BuiltEngine {
        let files = if self.build.is_native() {
            EngineFiles::Host(folder.join(host_name()))
        } else {
            EngineFiles::Web {
                glue: folder.join("engine.js"),
                wasm: folder.join(BOUND),
            }
        };
        BuiltEngine {
            name: self.name.clone(),
            files,
        }
    }

    /// Puts rustc's output into `draft`.
    fn compile(
        &self,
        cache: &Cache,
        settings: &Settings,
        modules: &[String],
        draft: &Path,
    ) -> Result<()> {
        let generated = Crate {
            name: &self.name,
            dir: &self.folder.with_file_name("crate"),
            root: &cache::root(),
            catalog: self.catalog,
            modules,
        };
        let output = generated.compile(cache, &settings.profile, self.build)?;
        let file = if self.build.is_native() {
            host_name()
        } else {
            RAW.into()
        };
        fs::create_dir(draft)?;
        fs::copy(output, draft.join(file))?;
        Ok(())
    }

    /// Adds the bindings to the draft, and moves it into the cache.
    fn finish(&self, cache: &Cache, toolchain: &Toolchain, draft: &Path) -> Result<BuiltEngine> {
        if !self.build.is_native() {
            bind(draft)?;
        }
        // If the sources were edited meanwhile, this engine may not be what its key describes.
        if toolchain.folder(cache, self.catalog, self.build)? != self.folder {
            return Ok(self.in_folder(draft));
        }
        fs::rename(draft, &self.folder)?;
        Ok(self.in_folder(&self.folder))
    }
}

pub fn build(cache: &Cache, settings: &Settings, catalog: &Catalog<'_>) -> Result<Built> {
    let is_all_native = settings.builds.iter().all(Build::is_native);
    tools::require(if is_all_native {
        Tool::Rust
    } else {
        Tool::WasmToolchain
    })?;
    if settings.builds.iter().any(|build| build.is_unoptimised) {
        eprintln!(
            "warning: The host is not optimised, as the environment asks. Do not ship it or time it."
        );
    }
    let toolchain = Toolchain {
        root: cache::root(),
        rustc: cargo::rustc_version(cache)?,
        profile: settings.profile.to_string(),
    };
    let mut wanted = Vec::new();
    for build in &settings.builds {
        for (name, catalog) in catalog.engines(build) {
            let folder = toolchain.folder(cache, catalog, build)?;
            wanted.push(Engine {
                name,
                build,
                catalog,
                folder,
            });
        }
    }

    let id = toolchain.id(catalog)?;
    let scratch = TempDir::new_in(cache.entry("engines", &id)?)?;
    let missing = || wanted.iter().filter(|engine| !engine.folder.exists());
    let needs_modules = missing().any(|engine| engine.catalog.has_compiled());
    let modules = if needs_modules {
        catalog.modules()?
    } else {
        Vec::new()
    };
    let _lock = missing().next().map(|_| cache.lock("build")).transpose()?;

    // rustc spends most of an engine on one core, so wasm-bindgen works on the previous engine meanwhile.
    let mut compiled = thread::scope(|scope| -> Result<HashMap<&str, BuiltEngine>> {
        let mut jobs = Vec::new();
        for engine in missing() {
            let draft = scratch.path().join(&engine.name);
            let modules = if engine.catalog.has_compiled() {
                &modules[..]
            } else {
                &[]
            };
            engine.compile(cache, settings, modules, &draft)?;
            let toolchain = &toolchain;
            jobs.push((
                engine,
                scope.spawn(move || engine.finish(cache, toolchain, &draft)),
            ));
        }
        let binds = jobs.iter().any(|(engine, _)| !engine.build.is_native());
        let _step = binds.then(|| Step::start("Generating bindings".into()));
        let mut compiled = HashMap::new();
        for (engine, job) in jobs {
            compiled.insert(&*engine.name, job.join().expect("binding does not panic")?);
        }
        Ok(compiled)
    })?;

    let built = |engine: &Engine<'_>| {
        compiled.remove(&*engine.name).unwrap_or_else(|| {
            eprintln!("{} is up to date.", engine.name);
            engine.in_folder(&engine.folder)
        })
    };
    let engines = wanted.iter().map(built).collect();
    Ok(Built {
        id,
        engines,
        scratch,
    })
}

/// rustc's output, before wasm-bindgen.
const RAW: &str = "raw.wasm";
/// And after it.
const BOUND: &str = "engine_bg.wasm";

fn bind(dir: &Path) -> Result<()> {
    let result = Command::new("wasm-bindgen")
        .args([
            "--target",
            "no-modules",
            "--no-typescript",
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
    let bound = dir.join(BOUND);
    fs::write(&bound, order::by_name(&fs::read(&bound)?)?)?;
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
