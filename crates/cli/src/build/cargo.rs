//! The generated crate, and running cargo on it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::catalog::{Catalog, module_name};
use super::settings::Build;
use super::unoptimised;
use crate::cache::Cache;
use crate::progress::Step;

/// Under LTO, loops are vectorised only as the engine is linked, and fully only at level 3. Each crate has done its own
/// inlining by then, so the other flags hold back what that level would add in size.
pub const LTO_FLAGS: [&str; 6] = [
    "-Clto=fat",
    "-Copt-level=3",
    "-Cllvm-args=-inline-threshold=5",
    "-Cllvm-args=-inlinehint-threshold=5",
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-partial=false",
];

pub struct Crate<'a> {
    /// Of the engine.
    pub name: &'a str,
    pub dir: &'a Path,
    /// The runtime's folder.
    pub root: &'a Path,
    pub catalog: &'a Catalog<'a>,
    /// One for each of its compiled graphs.
    pub modules: &'a [String],
}

pub fn rustc_version(cache: &Cache) -> Result<String> {
    fs::create_dir_all(cache.target())?;
    let result = Command::new("rustc")
        .arg("--version")
        .current_dir(cache.target())
        .output();
    Ok(String::from_utf8(
        result
            .context("Cannot run rustc. Run `npx onnx-kiln setup`")?
            .stdout,
    )?)
}

impl Crate<'_> {
    /// Generated crates keep their names, so that its artifacts replace the last one's instead of piling up.
    /// Cargo tells them apart by mtime alone, so the files are written anew for each build.
    fn write(&self, profile: &toml::Table, build: &Build) -> Result<()> {
        let root = self
            .root
            .to_str()
            .context("onnx-kiln is installed under a path that is not Unicode")?;
        let profile = profile.clone();
        let mut features = build.features.clone();
        if self.catalog.general.is_some() {
            features.push("any".into());
        }
        let mut manifest = if build.is_native() {
            let host = format!("{root}/crates/host");
            toml::toml! {
                package = { name = "onnx-kiln-native", edition = "2024" }
                bin = [{ name = "onnx-kiln-native", path = "root.rs" }]
                [dependencies]
                onnx-kiln = { path = root, default-features = false }
                onnx-kiln-host = { path = host, features = features }
            }
        } else {
            toml::toml! {
                package = { name = "onnx-kiln-engine", edition = "2024" }
                lib = { crate-type = ["cdylib"], path = "root.rs" }
                [dependencies]
                onnx-kiln = { path = root, default-features = false, features = features }
                wasm-bindgen = "0.2"
            }
        };
        manifest.insert("profile".into(), toml::toml! { release = profile }.into());
        manifest.insert("workspace".into(), toml::Table::new().into());
        if build.is_unoptimised {
            unoptimised::follow_workspace(&mut manifest, self.dir, self.root)?;
        }
        fs::create_dir_all(self.dir)?;
        fs::write(self.dir.join("Cargo.toml"), manifest.to_string())?;
        fs::write(
            self.dir.join("Cargo.lock"),
            fs::read(self.root.join("Cargo.lock"))?,
        )?;

        for (position, module) in self.modules.iter().enumerate() {
            let file = self.dir.join(module_name(position)).with_extension("rs");
            fs::write(file, module)?;
        }
        Ok(fs::write(
            self.dir.join("root.rs"),
            self.catalog.root(build)?,
        )?)
    }

    /// Returns rustc's output, which the next build overwrites. The caller holds the cache's build lock.
    pub fn compile(&self, cache: &Cache, profile: &toml::Table, build: &Build) -> Result<PathBuf> {
        self.write(profile, build)?;
        let mut step = Step::start(format!("Compiling {}", self.name));
        let log_path = self.dir.join(format!("{}.log", self.name));
        let mut command = Command::new("cargo");
        // With a target named, the flags stay off build scripts and macros, so all engines share those.
        let triple = if build.is_native() {
            "host-tuple"
        } else {
            "wasm32-unknown-unknown"
        };
        if build.is_unoptimised {
            command.args(unoptimised::CARGO_ARGS);
        } else {
            command.args(["rustc", "--release", "--target", triple]);
        }
        command.args(["--message-format", "json", "--color", "never"]);
        command
            .env("CARGO_ENCODED_RUSTFLAGS", build.rustflags().join("\x1f"))
            .env_remove("RUSTC_BOOTSTRAP");
        let mut target = cache.target();
        if build.build_std {
            // Build scripts watch RUSTC_BOOTSTRAP: in one folder, each change of it would recompile most dependencies.
            target.push("build-std");
            command
                .args(["-Z", "build-std=std,panic_abort"])
                .env("RUSTC_BOOTSTRAP", "1");
        }
        command
            .arg("--target-dir")
            .arg(&target)
            .current_dir(self.dir);
        if build.is_native() && !build.is_unoptimised {
            command.args(["--", "-Cstrip=symbols"]);
        } else if build.lto {
            command.arg("--").args(LTO_FLAGS);
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(&log_path)?);
        let mut child = command
            .spawn()
            .context("Cannot run cargo. Run `npx onnx-kiln setup`")?;

        let (sender, messages) = mpsc::channel::<Value>();
        let lines = BufReader::new(child.stdout.take().expect("piped"))
            .lines()
            .map_while(Result::ok);
        thread::spawn(move || {
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|m| sender.send(m))
        });
        let (mut errors, mut compiled, mut artifact) = (Vec::new(), 0, None);
        loop {
            match messages.recv_timeout(Duration::from_millis(250)) {
                Ok(message) if message["reason"] == "compiler-artifact" => {
                    compiled += usize::from(message["fresh"] == false);
                    artifact = message["filenames"][0].as_str().map(PathBuf::from);
                }
                Ok(mut message) if message["message"]["level"] == "error" => {
                    errors.push(message["message"].take())
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            step.update(&match compiled {
                0 => "working".into(),
                _ => format!("{compiled} dependencies done, which later builds reuse"),
            });
        }
        if child.wait()?.success() {
            // The generated crate depends on all others, so it comes last.
            return artifact.context("cargo named no output");
        }
        let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
        let rendered: String = errors
            .iter()
            .filter_map(|error| error["rendered"].as_str())
            .collect();
        fs::write(&log_path, format!("{rendered}{log}"))?;
        bail!(
            "{} did not compile. {}\nThe full log is {}",
            self.name,
            summary(&errors, &log),
            log_path.display()
        )
    }
}

/// The cause of a failed build, from rustc's diagnostics or else from cargo's own output.
fn summary(errors: &[Value], log: &str) -> String {
    if log.contains("SIGKILL") {
        return "rustc was killed, most likely for lack of memory. Free some, or put fewer models in the package."
            .into();
    }
    let Some(first) = errors.first() else {
        return format!(
            "cargo says: {}",
            first_lines(log.find("\nerror").map_or(log, |at| &log[at..]))
        );
    };
    let cause = first_lines(first["message"].as_str().unwrap_or_default());
    let Some(span) = first["spans"]
        .as_array()
        .and_then(|spans| spans.iter().find(|span| span["is_primary"] == true))
    else {
        return format!("rustc says: {cause}");
    };
    let (file, line) = (
        span["file_name"].as_str().unwrap_or_default(),
        &span["line_start"],
    );
    let more = if errors.len() > 1 {
        format!(" (the first of {} errors)", errors.len())
    } else {
        String::new()
    };
    let blame = if file.starts_with("model_") {
        "The generated code is wrong, which is a bug in onnx-kiln. "
    } else {
        ""
    };
    format!("{blame}rustc says: {cause}, at {file}:{line}{more}.")
}

/// As much of a tool's complaint as belongs in a message.
pub fn first_lines(text: &str) -> String {
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(6);
    lines
        .map(|line| line.chars().take(200).collect::<String>())
        .collect::<Vec<_>>()
        .join("\n  ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_page_of_errors_becomes_one_line() {
        let span = json!({ "is_primary": true, "file_name": "model_0.rs", "line_start": 7 });
        let errors = vec![json!({ "message": "mismatched types", "spans": [span] }); 300];
        assert_eq!(
            summary(&errors, ""),
            "The generated code is wrong, which is a bug in onnx-kiln. \
             rustc says: mismatched types, at model_0.rs:7 (the first of 300 errors)."
        );
    }

    #[test]
    fn failures_outside_rustc_give_their_cause() {
        let log = format!(
            "{}error: failed to write\n\nCaused by:\n  No space left\n",
            "  Compiling x\n".repeat(99)
        );
        assert_eq!(
            summary(&[], &log),
            "cargo says: error: failed to write\n  Caused by:\n  No space left"
        );
        assert!(
            summary(
                &[],
                "process didn't exit successfully (signal: 9, SIGKILL: kill)"
            )
            .contains("memory")
        );
    }
}
