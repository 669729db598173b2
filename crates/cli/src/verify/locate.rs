//! Finds the first node whose result differs, by making every value an output in both runtimes.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};

use anyhow::Result;
use onnx_kiln_compiler::{InnerValue, Options};
use onnx_kiln_onnx::Graph;
use onnx_kiln_onnx::write::Proto;
use serde::Serialize;

use crate::harness::choice::Package;
use crate::harness::compare::{Tolerance, compare};
use crate::harness::engine::Engine;
use crate::harness::lab::{Lab, WEB_PEER};
use crate::harness::subject::Files;
use crate::harness::tensor::Tensors;
use crate::model::Model;

pub struct Search<'a> {
    pub lab: &'a Lab,
    pub model: &'a Model,
    pub graph: &'a Graph,
    pub tolerance: Tolerance,
}

#[derive(Serialize)]
pub struct Finding {
    engine: String,
    /// How many values matched before the culprit, or in all.
    matched: usize,
    culprit: Option<Culprit>,
}

#[derive(Serialize)]
struct Culprit {
    node: String,
    op: String,
    value: String,
    detail: String,
}

impl Search<'_> {
    pub fn run(&self, mut options: Options, engine: &Engine, inputs: &Tensors) -> Result<Finding> {
        let Self {
            lab, model, graph, ..
        } = self;
        let values = model.translate(&options)?.compiled.values;
        let inner = values
            .iter()
            .map(|value| &value.name)
            .filter(|name| graph.outputs.iter().all(|port| port.name != **name));
        options.expose = inner.cloned().collect();

        // Protobuf merges a message that appears twice, so outputs are added by appending a graph that has only them.
        let outputs = options
            .expose
            .iter()
            .map(|name| Proto::default().bytes(1, name));
        let mut opened = tempfile::NamedTempFile::new()?;
        io::copy(&mut File::open(&model.path)?, &mut opened)?;
        opened.write_all(
            &Proto::default()
                .bytes(7, Proto::default().each(12, outputs))
                .0,
        )?;
        let files = Files {
            graph: opened.path().into(),
            ..lab.files.clone()
        };
        let expected: HashMap<_, _> = lab
            .open_reference(&files)?
            .run(inputs)?
            .0
            .into_iter()
            .collect();

        let package = Package::build(&[model.translate(&options)?], None, vec![engine.clone()])?;
        let actual: HashMap<_, _> = lab
            .open_in(Some(&package), engine)?
            .run(inputs)?
            .0
            .into_iter()
            .collect();

        let mut finding = Finding {
            engine: engine.name.clone(),
            matched: 0,
            culprit: None,
        };
        for InnerValue {
            name: value,
            node,
            op,
        } in values
        {
            let (Some(actual), Some(expected)) = (actual.get(&value), expected.get(&value)) else {
                continue;
            };
            let difference = compare(Some(actual), expected, self.tolerance);
            if !difference.matches {
                finding.culprit = Some(Culprit {
                    node,
                    op,
                    value,
                    detail: difference.detail,
                });
                break;
            }
            finding.matched += 1;
        }
        Ok(finding)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            engine,
            matched,
            culprit,
        } = self;
        match culprit {
            Some(Culprit {
                node,
                op,
                value,
                detail,
            }) => write!(
                f,
                "The first node that differs on {engine} is '{node}' ({op}): '{value}' is {detail}. \
                 Values that match before it: {matched}."
            ),
            None => write!(
                f,
                "All {matched} values on {engine} match {WEB_PEER} once each is an output, which rules out fusions. \
                 If the mismatch was with {WEB_PEER}, a fusion is the cause: build with --no-fuse, and report it."
            ),
        }
    }
}
