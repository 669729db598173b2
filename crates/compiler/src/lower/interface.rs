//! The model's inputs and outputs, and what the options change of them.

use std::collections::BTreeSet;

use onnx_kiln_onnx::{self as onnx, Dtype, Id, Node, Port, limits};
use onnx_kiln_plan::{FixedDim, MAIN_BODY};

use super::{InnerValue, Lowerer};
use crate::ir::{Dim, Fact, Graph, Value};
use crate::{Error, Options, Problem};

/// Gives each free dimension that the options name its size.
pub fn fix_dims(inputs: &mut [Port], options: &Options) -> Vec<FixedDim> {
    let mut fixed = Vec::new();
    for (input, port) in inputs.iter_mut().enumerate() {
        for (axis, dim) in port.shape.iter_mut().flatten().enumerate() {
            if let onnx::Dim::Free(name) = dim
                && let Some(&size) = options.dims.get(name)
            {
                let size = size as u64;
                *dim = onnx::Dim::Fixed(size);
                fixed.push(FixedDim { input, axis, size });
            }
        }
    }
    fixed
}

/// `None` if no tensor can have them.
fn declared_dims(shape: &[onnx::Dim]) -> Option<Vec<Dim>> {
    if shape.len() > limits::RANK {
        return None;
    }
    let known = |dim: &onnx::Dim| match *dim {
        onnx::Dim::Fixed(size) => Some(Dim::Known(i32::try_from(size).ok()?.into())),
        onnx::Dim::Free(_) => Some(Dim::Unknown),
    };
    shape.iter().map(known).collect()
}

pub fn input_facts(inputs: &[Port]) -> Result<Vec<Fact>, Error> {
    let mut facts = Vec::new();
    for port in inputs {
        let too_large = || {
            let name = port.name.escape_debug();
            Error::new(format!(
                "The input '{name}' is larger than any tensor can be."
            ))
        };
        let dims = match &port.shape {
            Some(shape) => Some(declared_dims(shape).ok_or_else(too_large)?),
            None => None,
        };
        facts.push(Fact::new(port.dtype, dims));
    }
    Ok(facts)
}

fn unsupported_port(side: &str, port: &Port) -> Error {
    let name = port.name.escape_debug();
    let what = match port.dtype {
        Dtype::UNDEFINED => "is not a tensor".into(),
        dtype => format!("has the type {dtype}"),
    };
    Error::new(format!(
        "The {side} '{name}' {what}, which the worker's messages cannot carry."
    ))
}

/// Blames the node at the cursor.
fn sequence_output(graph: &Graph<'_>, port: &Port) -> Error {
    let node = &graph.model.nodes[graph.cursor.get().origin];
    let name = port.name.escape_debug();
    let reason = format!(
        "the model's output '{name}' is a sequence, which the worker's messages cannot carry. Join its tensors in the model, as torch.stack and torch.cat do"
    );
    Error::unsupported(vec![Problem::new(node, reason)])
}

pub fn check_input_types(inputs: &[Port]) -> Result<(), Error> {
    match inputs.iter().find(|port| !port.dtype.is_wire()) {
        Some(port) => Err(unsupported_port("input", port)),
        None => Ok(()),
    }
}

/// The tensors that the main body computes in each run, with their nodes.
fn computed_values<'g>(lowerer: &Lowerer<'g>) -> Vec<(Id, &'g Node)> {
    let mut computed = Vec::new();
    for &number in lowerer.nodes_of(MAIN_BODY) {
        let node = &lowerer.graph.model.nodes[number];
        for &id in &node.outputs {
            let is_varying_tensor = |value: Value<'_>| value.is_tensor() && !value.is_constant();
            if lowerer.value(id).is_some_and(is_varying_tensor) && lowerer.is_used(id) {
                computed.push((id, node));
            }
        }
    }
    computed
}

pub fn inner_values(lowerer: &Lowerer<'_>) -> Vec<InnerValue> {
    let names = &lowerer.graph.model.names;
    let describe = |(id, node): (Id, &Node)| InnerValue {
        name: names[id].clone(),
        node: node.name.clone(),
        op: node.op.clone(),
    };
    computed_values(lowerer).into_iter().map(describe).collect()
}

/// The model's own outputs, then the exposed ones.
#[derive(Default)]
pub struct Outputs<'g> {
    pub ports: Vec<Port>,
    pub values: Vec<Value<'g>>,
}

impl<'g> Outputs<'g> {
    pub fn of(lowerer: &Lowerer<'g>, options: &Options) -> Result<Self, Error> {
        let model = lowerer.graph.model;
        let mut outputs = Self::default();
        let mut is_output = vec![false; model.names.len()];
        for (port, &id) in model.outputs.iter().zip(&model.bodies[MAIN_BODY].outputs) {
            is_output[id] = true;
            outputs.push(port.clone(), lowerer.value(id))?;
        }

        let mut exposed = BTreeSet::new();
        exposed.extend(&options.expose);
        for (id, _) in computed_values(lowerer) {
            let name = &model.names[id];
            if exposed.contains(name) && !is_output[id] {
                let port = Port {
                    name: name.clone(),
                    dtype: Dtype::UNDEFINED,
                    shape: None,
                };
                outputs.push(port, lowerer.value(id))?;
            }
        }
        Ok(outputs)
    }

    /// A port that declares no type takes that of its value.
    fn push(&mut self, mut port: Port, value: Option<Value<'g>>) -> Result<(), Error> {
        let value = value.ok_or_else(|| unsupported_port("output", &port))?;
        value.lend_name();
        let value = value
            .into_tensor()
            .ok_or_else(|| sequence_output(value.graph, &port))?;
        if port.dtype == Dtype::UNDEFINED {
            port.dtype = value.dtype();
        }
        if !port.dtype.is_wire() {
            return Err(unsupported_port("output", &port));
        }
        self.ports.push(port);
        self.values.push(value);
        Ok(())
    }
}
