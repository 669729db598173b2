//! What `onnx-kiln check` says of a model that compiles.

use std::collections::BTreeMap;
use std::fmt;

use onnx_kiln_onnx as onnx;
use serde::Serialize;

use crate::Problem;
use crate::passes::Findings;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Dim {
    Fixed(u64),
    Symbol(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Port {
    pub name: String,
    /// As on the wire: `float32`.
    pub dtype: String,
    pub shape: Option<Vec<Dim>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

impl Signature {
    pub(crate) fn new(inputs: &[onnx::Port], outputs: &[onnx::Port]) -> Self {
        let dim = |dim: &onnx::Dim| match dim {
            onnx::Dim::Fixed(size) => Dim::Fixed(*size),
            onnx::Dim::Free(name) => Dim::Symbol(name.clone()),
        };
        let port = |port: &onnx::Port| Port {
            name: port.name.clone(),
            dtype: port.dtype.name().into(),
            shape: port
                .shape
                .as_ref()
                .map(|dims| dims.iter().map(dim).collect()),
        };
        Self {
            inputs: inputs.iter().map(port).collect(),
            outputs: outputs.iter().map(port).collect(),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => size.to_string(),
            Dim::Symbol(name) if name.is_empty() => "?".into(),
            Dim::Symbol(name) => name.escape_debug().to_string(),
        };
        let shape = self
            .shape
            .as_ref()
            .map(|dims| format!("[{}]", dims.iter().map(dim).collect::<Vec<_>>().join(", ")));
        write!(
            f,
            "{}: {}{}",
            self.name.escape_debug(),
            self.dtype,
            shape.as_deref().unwrap_or(" of any shape")
        )
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Weights {
    pub tensors: usize,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(skip)]
    signature: Signature,
    /// By dtype.
    pub weights: BTreeMap<&'static str, Weights>,
    /// The operators of the file, each with how many nodes use it.
    pub operators: BTreeMap<String, usize>,
    /// How often each fusion was made.
    pub fusions: BTreeMap<&'static str, usize>,
    pub missed_fusions: Vec<Problem>,
    /// The nodes for which a GPU hands a tensor back to the CPU.
    pub gpu_reads: Vec<Problem>,
}

impl Report {
    pub(crate) fn new(model: &onnx::Graph, signature: Signature, findings: Findings) -> Self {
        let mut weights = BTreeMap::<_, Weights>::new();
        for slot in &model.slots {
            let of_type = weights.entry(slot.dtype.name()).or_default();
            of_type.tensors += 1;
            of_type.bytes += slot.byte_len() as u64;
        }
        let mut operators = BTreeMap::new();
        for node in &model.nodes {
            *operators.entry(node.op.clone()).or_default() += 1;
        }
        Self {
            signature,
            weights,
            operators,
            fusions: findings.made,
            missed_fusions: findings.missed,
            gpu_reads: findings.reads,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut section = |title: &str, lines: Vec<String>| {
            let lines = if lines.is_empty() {
                vec!["none".into()]
            } else {
                lines
            };
            writeln!(f, "{title}\n  {}", lines.join("\n  "))
        };
        section(
            "Inputs",
            self.signature.inputs.iter().map(Port::to_string).collect(),
        )?;
        section(
            "Outputs",
            self.signature.outputs.iter().map(Port::to_string).collect(),
        )?;
        let weights = |(dtype, Weights { tensors, bytes }): (&&str, &Weights)| {
            format!(
                "{dtype}: {tensors} tensors, {:.2} MiB",
                *bytes as f64 / f64::from(1 << 20)
            )
        };
        section("Weights", self.weights.iter().map(weights).collect())?;
        section(
            "Fusions made",
            self.fusions
                .iter()
                .map(|(name, count)| format!("{name}: {count}"))
                .collect(),
        )?;
        for (title, problems) in [
            ("Fusions missed", &self.missed_fusions),
            ("Through the CPU on WebGPU", &self.gpu_reads),
        ] {
            if !problems.is_empty() {
                f.write_str(title)?;
                Problem::write_grouped(problems, f)?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
