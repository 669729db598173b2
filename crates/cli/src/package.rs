//! Assembles the files of an npm package from built engines and the compiled TypeScript. Writes nothing.

mod stamp;
mod text;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onnx_kiln_compiler::Outline;
use onnx_kiln_wire::host_path;
use serde::{Deserialize, Serialize};

use crate::build::{GENERAL_PREFIX, NATIVE};
use crate::model::Translation;

const WEBGPU: &str = "webgpu";
/// What only an engine with a GPU needs of the worker's code.
const GPU_SCRIPT: &str = "engine/gpu.js";

/// What `check --package` compares with. The worker never fetches it.
const OUTLINES: &str = "outlines.json";
const OUTLINES_VERSION: u32 = 1;

/// The scripts that need to know the package's build and engines.
const SCRIPTS_WITH_HEADER: [&str; 3] = ["worker.js", "inline.js", "index.js"];

/// Everything that goes into one package.
pub struct Contents<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub build_id: &'a str,
    pub models: &'a [Translation],
    /// Whether it also runs any other graph.
    pub is_general: bool,
    pub engines: &'a [BuiltEngine],
    /// The `dist` folder that `npm run build:js` writes.
    pub shell: &'a Path,
}

pub struct BuiltEngine {
    pub name: String,
    pub files: EngineFiles,
}

pub enum EngineFiles {
    /// The output of wasm-bindgen's `no-modules` target.
    Web {
        glue: PathBuf,
        wasm: PathBuf,
    },
    /// In the package in this folder, and so stamped already.
    InPackage(PathBuf),
    Host(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Outlines<Models> {
    version: u32,
    models: Models,
}

/// The package's files, each under a relative path with `/` between its parts.
pub fn files(contents: &Contents) -> Result<Vec<(String, Vec<u8>)>> {
    let shell = contents.shell.join("package");
    let mut files = Vec::new();
    read_tree(&shell, "", &mut files).with_context(|| {
        format!(
            "cannot read {}; run `npm run build:js` in onnx-kiln's folder",
            shell.display()
        )
    })?;

    let header = text::header(contents);
    for (path, bytes) in &mut files {
        if SCRIPTS_WITH_HEADER.contains(&path.as_str()) {
            bytes.splice(..0, header.bytes());
        }
    }

    for engine in contents.engines {
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        match &engine.files {
            EngineFiles::Web { glue, wasm } => {
                let stamp = format!("{}/{}", contents.build_id, engine.name);
                let glue = fs::read_to_string(glue).with_context(|| unreadable(glue))?;
                let wasm = fs::read(wasm).with_context(|| unreadable(wasm))?;
                let mut script = stamp::glue(&glue, &stamp).into_bytes();
                if engine.name.ends_with(WEBGPU) {
                    let path = contents.shell.join(GPU_SCRIPT);
                    script.extend(fs::read(&path).with_context(|| unreadable(&path))?);
                }
                files.push((format!("{}.js", engine.name), script));
                files.push((format!("{}.wasm", engine.name), stamp::wasm(wasm, &stamp)));
            }
            EngineFiles::InPackage(folder) => {
                for extension in ["js", "wasm"] {
                    let name = format!("{}.{extension}", engine.name);
                    let path = folder.join(&name);
                    files.push((name, fs::read(&path).with_context(|| unreadable(&path))?));
                }
            }
            EngineFiles::Host(host) => files.push((
                host_path(),
                fs::read(host).with_context(|| unreadable(host))?,
            )),
        }
    }

    let models: Vec<_> = contents
        .models
        .iter()
        .map(|model| (&model.name, &model.compiled.outline))
        .collect();
    let generated = [
        ("package.json", text::manifest(contents)),
        ("README.md", text::readme(contents)),
        ("types/models.d.ts", text::model_types(contents)),
        (
            OUTLINES,
            serde_json::to_string(&Outlines {
                version: OUTLINES_VERSION,
                models,
            })?,
        ),
    ];
    files.retain(|(path, _)| generated.iter().all(|(replacement, _)| path != replacement));
    files.extend(generated.map(|(path, text)| (path.to_owned(), text.into_bytes())));
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

/// Whether a built package has an engine build that runs here.
pub fn has(dir: &Path, build: &str) -> bool {
    if build == NATIVE {
        return dir.join(host_path()).is_file();
    }
    let has_file = |prefix: &str| dir.join(format!("{prefix}{build}.wasm")).is_file();
    has_file("") || has_file(GENERAL_PREFIX)
}

/// Whether a built package was made with `--any`.
pub fn is_general(dir: &Path) -> Result<bool> {
    Ok(facts(dir)?["any"] == true)
}

/// What a built package's engines are stamped with.
pub fn build_id(dir: &Path) -> Result<String> {
    let id = facts(dir)?["build"].as_str().map(String::from);
    id.with_context(|| format!("The package in {} names no build", dir.display()))
}

/// The field `onnxKiln` of its package.json.
fn facts(dir: &Path) -> Result<serde_json::Value> {
    let path = dir.join("package.json");
    let unreadable = || {
        format!(
            "{} is not an onnx-kiln package: cannot read its package.json",
            dir.display()
        )
    };
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(path).with_context(unreadable)?)
            .with_context(unreadable)?;
    Ok(manifest["onnxKiln"].clone())
}

/// The outline of each model in a built package, under its file's stem.
pub fn outlines(dir: &Path) -> Result<Vec<(String, Outline)>> {
    let path = dir.join(OUTLINES);
    let bytes = fs::read(&path).with_context(|| {
        format!(
            "{} is not an onnx-kiln package: cannot read its {OUTLINES}",
            dir.display()
        )
    })?;
    let damaged = || format!("{} is damaged; build the package again", path.display());
    let stored: Outlines<serde_json::Value> =
        serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(
        stored.version == OUTLINES_VERSION,
        "{} has format version {}, but this onnx-kiln reads version {OUTLINES_VERSION}",
        path.display(),
        stored.version,
    );
    serde_json::from_value(stored.models).with_context(damaged)
}

fn read_tree(dir: &Path, prefix: &str, files: &mut Vec<(String, Vec<u8>)>) -> std::io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            read_tree(&entry.path(), &format!("{path}/"), files)?;
        } else {
            files.push((path, fs::read(entry.path())?));
        }
    }
    Ok(())
}
