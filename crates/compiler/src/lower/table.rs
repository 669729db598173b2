//! The entries that tie an operator's name to its lowering, and their index.

use std::pin::Pin;

use onnx_kiln_onnx::Node;

use super::operators::FAMILIES;
use super::{Outcome, Site};

type Plain = for<'g> fn(&Site<'_, 'g>) -> Outcome<'g>;
type WithBodies =
    for<'a, 'g> fn(&'a Site<'a, 'g>) -> Pin<Box<dyn Future<Output = Outcome<'g>> + 'a>>;
pub type Table = &'static [Operator];

#[derive(Clone, Copy)]
pub enum Lowering {
    Plain(Plain),
    /// A body may hold most of a model, so the compiler must be able to pause in it.
    WithBodies(WithBodies),
}

const ANY_OPSET: i64 = i64::MIN;

pub struct Operator {
    /// With its domain, unless that is ONNX's own.
    name: &'static str,
    first_opset: i64,
    /// Their names in the spec, in its order.
    pub inputs: &'static [&'static str],
    pub lowering: Lowering,
    /// Whether even short vectors of integers among its inputs are weights, such as a quantised layer's bias.
    pub has_integer_weights: bool,
    /// The inputs that may be sequences or optionals. The lowering is sure to get tensors for all others.
    containers: &'static [&'static str],
}

pub const fn operator(
    name: &'static str,
    inputs: &'static [&'static str],
    lowering: Plain,
) -> Operator {
    entry(name, inputs, Lowering::Plain(lowering))
}

/// Like `operator`, for one whose lowering awaits those of subgraphs.
pub const fn with_bodies(
    name: &'static str,
    inputs: &'static [&'static str],
    lowering: WithBodies,
) -> Operator {
    entry(name, inputs, Lowering::WithBodies(lowering))
}

const fn entry(
    name: &'static str,
    inputs: &'static [&'static str],
    lowering: Lowering,
) -> Operator {
    Operator {
        name,
        first_opset: ANY_OPSET,
        inputs,
        lowering,
        has_integer_weights: false,
        containers: &[],
    }
}

impl Operator {
    /// From this opset on, the entry takes the place of another with the same name.
    pub const fn since(self, first_opset: i64) -> Self {
        Self {
            first_opset,
            ..self
        }
    }

    pub const fn with_containers(self, containers: &'static [&'static str]) -> Self {
        Self { containers, ..self }
    }

    /// The last name stands for any further inputs too.
    pub fn takes_container_at(&self, position: usize) -> bool {
        let name = self.inputs.get(position).or(self.inputs.last());
        name.is_some_and(|name| self.containers.contains(name))
    }

    pub const fn with_integer_weights(self) -> Self {
        Self {
            has_integer_weights: true,
            ..self
        }
    }
}

fn entries() -> impl Iterator<Item = &'static Operator> {
    let tables = FAMILIES.iter().copied().flatten();
    tables.copied().flatten()
}

/// The operators that have a lowering, with their domains where those are not ONNX's own.
pub fn operators() -> impl Iterator<Item = &'static str> {
    let distinct = entries().filter(|entry| entry.first_opset == ANY_OPSET);
    // The reader does away with these two.
    distinct
        .map(|entry| entry.name)
        .chain(["Constant", "Identity"])
}

/// All entries, in the order of their names and opsets.
pub struct Index(Vec<&'static Operator>);

impl Index {
    pub fn new() -> Self {
        let mut index = Self(Vec::new());
        for entry in entries() {
            let position = index.up_to(entry.name, entry.first_opset).len();
            index.0.insert(position, entry);
        }
        index
    }

    fn up_to(&self, name: &str, opset: i64) -> &[&'static Operator] {
        let end = self
            .0
            .partition_point(|entry| (entry.name, entry.first_opset) <= (name, opset));
        &self.0[..end]
    }

    pub fn find(&self, node: &Node) -> Option<&'static Operator> {
        let nearest = *self.up_to(&node.op, node.opset).last()?;
        (nearest.name == node.op).then_some(nearest)
    }
}
