//! Rewrites each ONNX operator in primitives. Whatever a lowering does not understand is refused, never ignored.

mod activations;
mod attention;
mod control;
mod convolution;
mod einsum;
mod elementwise;
mod indexing;
mod losses;
mod normalization;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod shape;
mod site;

use std::cell::RefCell;

use onnx_kiln_onnx::{self as onnx, Dtype, Port, SMALL_BYTES};

use self::site::{Lowering, Outcome, Site, Table};
use crate::ir::{Dim, Fact, Graph, Source, Value};
use crate::{Error, Options, Problem};

const TABLES: &[Table] = &[
    attention::TABLE,
    control::TABLE,
    convolution::TABLE,
    einsum::TABLE,
    elementwise::TABLE,
    indexing::TABLE,
    losses::TABLE,
    normalization::TABLE,
    products::TABLE,
    quantized::TABLE,
    random::TABLE,
    recurrent::TABLE,
    reduction::TABLE,
    resize::TABLE,
    sampling::TABLE,
    shape::TABLE,
];

/// The operators that have a lowering, with their domains where those are not ONNX's own.
pub fn operators() -> impl Iterator<Item = &'static str> {
    TABLES
        .iter()
        .copied()
        .flatten()
        .flat_map(|(names, _)| names.split(' '))
        .chain(["Constant", "Identity"])
}

fn lowering(op: &str) -> Option<Lowering> {
    TABLES
        .iter()
        .copied()
        .flatten()
        .find(|(names, _)| names.split(' ').any(|name| name == op))
        .map(|entry| entry.1)
}

/// The model's interface, as the options changed it.
pub struct Lowered {
    pub inputs: Vec<Port>,
    /// The model's own, then the exposed ones.
    pub outputs: Vec<Port>,
    /// An input's position, an axis, and the size that an option fixed it to.
    pub fixed_dims: Vec<(usize, usize, u64)>,
    pub values: Vec<(String, String, String)>,
}

struct Lowerer<'g> {
    graph: &'g Graph<'g>,
    /// By the model's numbers. `None` for what a refused node would have given.
    values: RefCell<Vec<Option<Value<'g>>>>,
    is_used: Vec<bool>,
    problems: RefCell<Vec<Problem>>,
}

pub fn lower<'g>(graph: &'g Graph<'g>, options: &Options) -> Result<Lowered, Error> {
    let model = graph.model;
    let (inputs, fixed_dims) = fix_dims(&model.inputs, options)?;
    if model.outputs.is_empty() {
        return Err(Error::new("The model has no outputs."));
    }

    let lowerer = Lowerer::new(graph);
    let input = |port: &Port| {
        let dim = |dim: &onnx::Dim| {
            if let onnx::Dim::Fixed(size) = dim {
                Dim::Known(*size as i64)
            } else {
                Dim::Unknown
            }
        };
        Fact::new(
            port.dtype,
            port.shape
                .as_ref()
                .map(|dims| dims.iter().map(dim).collect()),
        )
    };
    lowerer.body(0, inputs.iter().map(input).collect());
    let mut problems = lowerer.problems.take();
    let unknown = model
        .nodes
        .iter()
        .filter(|node| lowering(&node.op).is_none());
    problems.extend(unknown.map(|node| Problem::new(node, "this operator is not supported")));
    if !problems.is_empty() {
        return Err(Error::unsupported(problems));
    }
    if let Some(Port { name, dtype, .. }) = inputs.iter().find(|port| !port.dtype.is_wire()) {
        return Err(unsupported_port("input", name, *dtype));
    }

    let inner = model
        .nodes
        .iter()
        .filter(|node| node.body == 0)
        .flat_map(|node| node.outputs.iter().map(move |&id| (id, node)));
    let inner: Vec<_> = inner
        .filter(|(id, _)| {
            lowerer.is_used[*id] && lowerer.value(*id).is_some_and(|it| !it.is_constant())
        })
        .collect();
    let is_exposed = |id: &usize| {
        options.expose.contains(&model.names[*id]) && !model.bodies[0].outputs.contains(id)
    };
    let exposed = inner.iter().map(|(id, _)| *id).filter(is_exposed);

    let (mut outputs, mut ids) = (Vec::new(), Vec::new());
    for (at, id) in model.bodies[0]
        .outputs
        .iter()
        .copied()
        .chain(exposed)
        .enumerate()
    {
        let port = Port {
            name: model.names[id].clone(),
            dtype: Dtype::UNDEFINED,
            shape: None,
        };
        let mut port = model.outputs.get(at).cloned().unwrap_or(port);
        let value = lowerer
            .value(id)
            .ok_or_else(|| unsupported_port("output", &port.name, port.dtype))?;
        if port.dtype == Dtype::UNDEFINED {
            port.dtype = value.dtype();
        }
        if !port.dtype.is_wire() {
            return Err(unsupported_port("output", &port.name, port.dtype));
        }
        ids.push(value.id);
        outputs.push(port);
    }
    graph.bodies.borrow_mut()[0].outputs = ids;
    graph.pin();

    let values = inner
        .into_iter()
        .map(|(id, node)| (model.names[id].clone(), node.name.clone(), node.op.clone()));
    Ok(Lowered {
        inputs,
        outputs,
        fixed_dims,
        values: values.collect(),
    })
}

fn unsupported_port(side: &str, name: &str, dtype: Dtype) -> Error {
    let what = if dtype == Dtype::UNDEFINED {
        "is not a tensor".into()
    } else {
        format!("has the type {dtype}")
    };
    Error::new(format!(
        "The {side} '{}' {what}, which the worker's messages cannot carry.",
        name.escape_debug()
    ))
}

type FixedDims = Vec<(usize, usize, u64)>;

fn fix_dims(inputs: &[Port], options: &Options) -> Result<(Vec<Port>, FixedDims), Error> {
    let (mut inputs, mut fixed) = (inputs.to_vec(), Vec::new());
    for (input, port) in inputs.iter_mut().enumerate() {
        for (axis, dim) in port.shape.iter_mut().flatten().enumerate() {
            if let onnx::Dim::Free(name) = dim
                && let Some(&size) = options.dims.get(name)
            {
                *dim = onnx::Dim::Fixed(size as u64);
                fixed.push((input, axis, size as u64));
            }
        }
        let is_huge = |dim: &onnx::Dim| matches!(dim, onnx::Dim::Fixed(size) if *size >= 1 << 31);
        if port
            .shape
            .as_ref()
            .is_some_and(|dims| dims.len() > onnx::limits::RANK || dims.iter().any(is_huge))
        {
            return Err(Error::new(format!(
                "The input '{}' is larger than any tensor can be.",
                port.name.escape_debug()
            )));
        }
    }
    Ok((inputs, fixed))
}

impl<'g> Lowerer<'g> {
    fn new(graph: &'g Graph<'g>) -> Self {
        let model = graph.model;
        let mut is_used = vec![false; model.names.len()];
        let mut is_quantization = is_used.clone();
        model.bodies[0]
            .outputs
            .iter()
            .for_each(|&id| is_used[id] = true);
        for node in &model.nodes {
            for id in node.reads(&model.bodies) {
                is_used[id] = true;
                is_quantization[id] |= node.op.contains("uantize") || node.op.contains("QLinear");
            }
        }
        let mut values = vec![None; model.names.len()];
        for (number, slot) in model.slots.iter().enumerate() {
            let on_host = slot.byte_len() <= SMALL_BYTES || !slot.dtype.is_float();
            let value = graph.add_value(
                Source::Slot(number),
                Fact {
                    constant: true,
                    on_host,
                    is_half: slot.dtype == Dtype::F16,
                    ..Fact::fixed(slot.dtype, &slot.dims)
                },
            );
            // Short integer vectors are shapes and axes, except for the biases of quantised layers.
            let is_shape = matches!(slot.dtype, Dtype::I64 | Dtype::I32 | Dtype::BOOL)
                && !is_quantization[slot.value];
            values[slot.value] = Some(match &slot.data {
                onnx::Data::Bytes(bytes)
                    if is_shape
                        && slot.dims.len() <= 1
                        && value.fact().len() <= Some(Fact::MAX_ELEMENTS) =>
                {
                    let count = value.numbers().map_or(0, |numbers| numbers.len());
                    graph.integers(
                        slot.dtype,
                        &slot.dims,
                        &(0..count)
                            .map(|at| slot.dtype.integer_at(bytes, at))
                            .collect::<Vec<_>>(),
                    )
                }
                _ => value,
            })
            .filter(|value| value.dtype().is_wire());
        }
        Self {
            graph,
            values: RefCell::new(values),
            is_used,
            problems: RefCell::default(),
        }
    }

    fn value(&self, id: usize) -> Option<Value<'g>> {
        self.values.borrow()[id]
    }

    /// Lowers a body, given what is known of its inputs. Returns its results, unless a node was refused.
    fn body(&self, body: usize, inputs: Vec<Fact>) -> Option<Vec<Value<'g>>> {
        let inputs: Vec<_> = inputs
            .into_iter()
            .map(|fact| self.graph.add_value(Source::Input, fact))
            .collect();
        for (&id, &value) in self.graph.model.bodies[body].inputs.iter().zip(&inputs) {
            self.values.borrow_mut()[id] = Some(value).filter(|value| value.dtype().is_wire());
        }
        let results = self.nodes(body, body)?;
        let ids = |values: &[Value<'_>]| values.iter().map(|value| value.id).collect();
        self.graph.bodies.borrow_mut()[body] = onnx::Body {
            inputs: ids(&inputs),
            outputs: ids(&results),
        };
        Some(results)
    }

    /// Lowers the nodes of one of the model's bodies into a body of the graph.
    fn nodes(&self, from: usize, into: usize) -> Option<Vec<Value<'g>>> {
        let (model, outer) = (self.graph.model, self.graph.place.get());
        for (origin, node) in model
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.body == from)
        {
            self.graph.place.set((origin, into));
            match self.node(node) {
                Ok(results) => node
                    .outputs
                    .iter()
                    .zip(results)
                    .for_each(|(&id, it)| self.values.borrow_mut()[id] = it.present()),
                Err(reason) => self.problems.borrow_mut().push(Problem::new(node, reason)),
            }
        }
        self.graph.place.set(outer);
        model.bodies[from]
            .outputs
            .iter()
            .map(|&id| self.value(id))
            .collect()
    }

    /// Gives no results, and no reason, for a node that is refused elsewhere or comes after a refused one.
    fn node(&self, node: &'g onnx::Node) -> Outcome<'g> {
        let model = self.graph.model;
        let stored = model.slots.iter().map(|slot| (slot.value, slot.dtype));
        let mut typed = stored.chain(
            model.bodies[0]
                .inputs
                .iter()
                .copied()
                .zip(model.inputs.iter().map(|port| port.dtype)),
        );
        let inputs = node
            .inputs
            .iter()
            .map(|id| id.map_or(Some(self.graph.absent()), |id| self.value(id)))
            .collect();
        match (lowering(&node.op), inputs) {
            (Some(lowering), Some(inputs)) => Site::new(self, node, inputs).lower(lowering),
            (Some(_), None) => {
                match typed
                    .find(|(id, _)| node.inputs.contains(&Some(*id)) && self.value(*id).is_none())
                {
                    Some((_, Dtype::UNDEFINED)) => {
                        Err("sequences and optionals are not supported".into())
                    }
                    Some((_, dtype)) => Err(format!("the type {dtype} is not supported")),
                    None => Ok(Vec::new()),
                }
            }
            (None, _) => Ok(Vec::new()),
        }
    }
}
