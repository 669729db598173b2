//! The graphs that an engine is built for, and the Rust code that says so.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{Seek, Write as _};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cargo::first_lines;
use super::settings::Build;
use crate::model::Translation;
use crate::{cache, tools};

/// Marks the files of a general engine. js/worker/engines.ts knows it too.
pub const GENERAL_PREFIX: &str = "any-";

/// How the general engine plans a graph.
#[derive(Clone, Copy, Debug)]
pub struct General {
    pub fuse: bool,
}

pub struct Catalog<'a> {
    /// One for each distinct graph, in an order that does not depend on the command line.
    compiled: Vec<&'a Translation>,
    pub general: Option<General>,
    /// Equal for catalogs that become the same code.
    pub key: String,
    /// The compiled graphs alone and the general engine alone, if this has both.
    halves: Vec<Self>,
}

impl<'a> Catalog<'a> {
    pub fn new(models: &'a [Translation], general: Option<General>) -> Self {
        let by_graph: BTreeMap<_, _> = models
            .iter()
            .map(|model| (&model.compiled.fingerprint, model))
            .collect();
        let compiled: Vec<&Translation> = by_graph.into_values().collect();
        let describe = |model: &&Translation| {
            format!("{} {:?}", model.compiled.fingerprint, model.compiled.plan)
        };
        let key = cache::key(
            compiled
                .iter()
                .map(describe)
                .chain([format!("{general:?}")]),
        );
        let halves = if general.is_some() && !compiled.is_empty() {
            vec![Self::new(models, None), Self::new(&[], general)]
        } else {
            Vec::new()
        };
        Self {
            compiled,
            general,
            key,
            halves,
        }
    }

    pub fn has_compiled(&self) -> bool {
        !self.compiled.is_empty()
    }

    /// The engines of one build, by name. In a page the general engine has files of its own, so that an application
    /// which never needs it never fetches it. The native host is one program.
    pub fn engines(&self, build: &Build) -> Vec<(String, &Self)> {
        if build.is_native() {
            return vec![(build.name.clone(), self)];
        }
        if !self.halves.is_empty() {
            return self
                .halves
                .iter()
                .flat_map(|half| half.engines(build))
                .collect();
        }
        let prefix = if self.has_compiled() {
            ""
        } else {
            GENERAL_PREFIX
        };
        vec![(format!("{prefix}{}", build.name), self)]
    }

    /// A Rust module for each compiled graph.
    pub fn modules(&self) -> Result<Vec<String>> {
        self.compiled.iter().map(|model| generate(model)).collect()
    }

    /// The root of a crate that holds those modules, under `module_name`.
    pub fn root(&self, build: &Build) -> Result<String> {
        let mut root = String::new();
        let mut models = String::new();
        for module in (0..self.compiled.len()).map(module_name) {
            writeln!(root, "mod {module};")?;
            write!(models, "&{module}::MODEL, ")?;
        }
        let general = match self.general {
            Some(General { fuse: true }) => "Some(onnx_kiln::GENERAL)",
            Some(General { fuse: false }) => "Some(onnx_kiln::GENERAL.without_fusion())",
            None => "None",
        };
        let export = if build.is_native() {
            "onnx_kiln_host::export_host"
        } else {
            "onnx_kiln::export_engine"
        };
        let catalog = format!("onnx_kiln::Catalog {{ compiled: &[{models}], general: {general} }}");
        writeln!(root, "static CATALOG: onnx_kiln::Catalog = {catalog};")?;
        writeln!(root, "{export}!(CATALOG);")?;
        Ok(root)
    }
}

pub fn module_name(position: usize) -> String {
    format!("model_{position}")
}

/// Runs crates/generator, which refuses a file that is no longer the one that was translated.
fn generate(model: &Translation) -> Result<String> {
    let mut options = tempfile::tempfile()?;
    options.write_all(&serde_json::to_vec(&model.options)?)?;
    options.rewind()?;
    let output = Command::new(tools::generator()?)
        .arg(&model.path)
        .arg(&model.compiled.fingerprint)
        .stdin(options)
        .output()
        .context("Cannot run the code generator")?;
    let complaint = first_lines(&String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "No code was written for '{}'. {complaint}",
        model.name
    );
    Ok(String::from_utf8(output.stdout)?)
}
