//! What only some commands need. The launcher's `provide.js` finds or installs each when it is first asked for.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::cache::{self, Cache};

/// Each is on PATH once it has been required.
#[derive(Clone, Copy)]
pub enum Tool {
    Rust,
    /// Rust with the wasm target and the standard library's source, and wasm-bindgen.
    WasmToolchain,
    WasmPack,
}

/// The launcher could not provide something, and has said why.
#[derive(Debug, thiserror::Error)]
#[error("A tool is missing.")]
pub struct Missing;

/// The Node that runs the launcher.
pub fn node() -> Command {
    Command::new(env::var_os("ONNX_KILN_NODE").unwrap_or("node".into()))
}

/// Gives the path that the launcher prints, if any.
fn provide(name: &str) -> Result<Option<PathBuf>> {
    let output = node()
        .arg(cache::root().join("bin/provide.js"))
        .arg(name)
        .stderr(Stdio::inherit())
        .output()
        .context("Cannot run Node")?;
    ensure!(output.status.success(), Missing);
    let path = String::from_utf8(output.stdout)?;
    Ok((!path.is_empty()).then(|| path.into()))
}

pub fn require(tool: Tool) -> Result<()> {
    let name = match tool {
        Tool::Rust => "rust",
        Tool::WasmToolchain => "wasm-toolchain",
        Tool::WasmPack => "wasm-pack",
    };
    provide(name).map(drop)
}

/// The program of crates/generator.
pub fn generator() -> Result<&'static Path> {
    static GENERATOR: OnceLock<PathBuf> = OnceLock::new();
    if let Some(program) = GENERATOR.get() {
        return Ok(program);
    }
    let program = provide("generator")?.context("The launcher named no code generator")?;
    Ok(GENERATOR.get_or_init(|| program))
}

/// A package of the general engines, if this installation has one that was built from its sources.
pub fn general_engines() -> Result<Option<PathBuf>> {
    provide("general-engines")
}

/// `onnx-kiln setup`
pub fn set_up() -> Result<ExitCode> {
    require(Tool::WasmToolchain)?;
    require(Tool::WasmPack)?;
    generator()?;
    let cache = Cache::open()?;
    eprintln!(
        "Ready. Tools and builds are kept in {}.",
        cache.path().display()
    );
    Ok(ExitCode::SUCCESS)
}
