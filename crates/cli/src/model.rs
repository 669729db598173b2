//! A model named on the command line, and the flags that say how to compile it.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use onnx_kiln_compiler::{Compiled, Options};
use onnx_kiln_onnx::Graph;

use crate::download::{self, Download};
use crate::progress::Step;

#[derive(clap::Args)]
pub struct CompileFlags {
    /// Fix a symbolic dimension at build time; may be repeated
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dimension)]
    dims: Vec<(String, usize)>,
    /// Keep the graph's operators apart, to rule a fusion out as the cause of a difference
    #[arg(long)]
    no_fuse: bool,
}

impl CompileFlags {
    pub fn options(&self) -> Options {
        Options {
            dims: self.dims.iter().cloned().collect(),
            fuse: !self.no_fuse,
            ..Options::default()
        }
    }
}

fn dimension(text: &str) -> Result<(String, usize), String> {
    text.rsplit_once('=')
        .and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)))
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| "expected a name and a whole number, such as batch=1".into())
}

pub fn non_negative(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "expected a number, 0 or more".into())
}

/// A model's plan, and what that was made from.
pub struct Translation {
    /// What a package calls it.
    pub name: String,
    pub path: PathBuf,
    pub options: Options,
    pub compiled: Compiled,
}

pub struct Model {
    /// As the user wrote it.
    pub given: String,
    pub path: PathBuf,
}

impl Model {
    /// Downloads the model and its external data, if it is not a local file.
    pub fn locate(given: &str) -> Result<Self> {
        let Some(url) = download::url(given)? else {
            return Ok(Self {
                given: given.into(),
                path: given.into(),
            });
        };
        let read = |path: &Path| {
            let model = Self {
                given: given.into(),
                path: path.into(),
            };
            let graph = model.graph()?;
            model.external_files(&graph)?;
            Ok(graph)
        };
        Ok(Self {
            given: given.into(),
            path: Download::new(&url)?.obtain(read)?,
        })
    }

    /// The graph without its weights.
    pub fn graph(&self) -> Result<Graph> {
        onnx_kiln_compiler::read_graph(&self.path).map_err(|error| anyhow!(self.describe(&error)))
    }

    /// The graph with the small tensors of its external data, where those are at hand, since shapes may be among them.
    pub fn graph_with_constants(&self) -> Result<Graph> {
        onnx_kiln_compiler::read(&self.path).or_else(|_| self.graph())
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The files of external data, relative to the model's folder and inside it.
    pub fn external_files(&self, graph: &Graph) -> Result<Vec<String>> {
        let files: Vec<String> = graph.missing_files().map(String::from).collect();
        for file in &files {
            let path = Path::new(file);
            let is_plain = path
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(
                is_plain,
                "{} names the external data '{file}', which is outside its folder.",
                self.given
            );
        }
        Ok(files)
    }

    pub fn stem(&self) -> String {
        self.path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn translate(&self, options: &Options) -> Result<Translation> {
        let _step = Step::start(format!("Translating {}", self.given));
        let compiled = onnx_kiln_compiler::compile(&self.path, options);
        Ok(Translation {
            name: self.stem(),
            path: self.path.clone(),
            options: options.clone(),
            compiled: compiled.map_err(|error| anyhow!(self.describe(&error)))?,
        })
    }

    /// The error's message, naming the model as the user did and not by its place in the cache.
    pub fn describe(&self, error: &onnx_kiln_compiler::Error) -> String {
        let message = error
            .to_string()
            .replace(&*self.path.to_string_lossy(), &self.given);
        if message.contains(&self.given) {
            message
        } else {
            format!("{}: {message}", self.given)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dimension_is_a_name_and_a_whole_number() {
        assert_eq!(dimension("a=b=12"), Ok(("a=b".into(), 12)));
        for bad in ["batch", "=1", "batch=", "batch=-1", "batch=1.5"] {
            assert!(dimension(bad).is_err(), "{bad}");
        }
    }
}
