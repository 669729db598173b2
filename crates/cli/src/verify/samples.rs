//! Sets of inputs with what is expected of them, and ONNX's test data folders.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onnx_kiln_onnx::Graph;

use crate::harness::inputs::{describe, read};
use crate::harness::lab::WEB_PEER;
use crate::harness::search::Found;
use crate::harness::tensor::Tensors;

pub struct Sample {
    /// The inputs' shapes, or the name of their folder.
    pub label: String,
    /// How the model is used, if it has several ways.
    pub situation: Option<String>,
    pub inputs: Tensors,
    /// Expected outputs, under the name of their source.
    pub references: Vec<(&'static str, Tensors)>,
}

impl Sample {
    pub fn found_by_peer(found: Found) -> Self {
        Self {
            label: describe(&found.inputs),
            situation: Some(found.situation).filter(|label| !label.is_empty()),
            inputs: found.inputs,
            references: vec![(WEB_PEER, found.outputs)],
        }
    }
}

pub fn stored(folder: &Path, graph: &Graph) -> Result<Vec<Sample>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("Cannot read {}", folder.display()))?;
    let is_set = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("test_data_set_"))
    };
    let mut sets: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| is_set(path) && path.is_dir())
        .collect();
    sets.sort();
    if sets.is_empty() {
        sets.push(folder.to_owned());
    }
    sets.iter().map(|set| stored_set(set, graph)).collect()
}

/// Files are numbered in the order of the model's inputs and outputs.
fn stored_set(folder: &Path, graph: &Graph) -> Result<Sample> {
    let file = |side: &str, index: usize| folder.join(format!("{side}_{index}.pb"));
    for (side, count) in [
        ("input", graph.inputs.len()),
        ("output", graph.outputs.len()),
    ] {
        let extra = file(side, count);
        ensure!(
            !extra.exists(),
            "{} is for another model: this one has {count} {side}s.",
            extra.display()
        );
    }
    let inputs = graph.inputs.iter().enumerate();
    let inputs = inputs.map(|(index, port)| {
        Ok((
            port.name.clone(),
            read(&file("input", index), Some(port.dtype))?,
        ))
    });
    let outputs = graph
        .outputs
        .iter()
        .enumerate()
        .filter(|(index, _)| file("output", *index).exists());
    let outputs =
        outputs.map(|(index, port)| Ok((port.name.clone(), read(&file("output", index), None)?)));
    let (inputs, outputs): (Tensors, Tensors) = (
        inputs.collect::<Result<_>>()?,
        outputs.collect::<Result<_>>()?,
    );
    let label = folder
        .file_name()
        .unwrap_or(folder.as_os_str())
        .to_string_lossy()
        .into_owned();
    Ok(Sample {
        label,
        situation: None,
        inputs,
        references: if outputs.is_empty() {
            Vec::new()
        } else {
            vec![("stored outputs", outputs)]
        },
    })
}
