//! Computes equal expressions once.

use std::collections::HashMap;
use std::rc::Rc;

use onnx_kiln_onnx::Dtype;

use crate::ir::{Graph, Op, Source, Value, ValueId};

/// Literals are equal when their contents are.
#[derive(PartialEq, Eq, Hash)]
enum Argument {
    Value(ValueId),
    Literal {
        dtype: Dtype,
        dims: Option<Vec<usize>>,
        bytes: Rc<[u8]>,
    },
}

impl Argument {
    fn of(value: Value<'_>) -> Self {
        match value.source() {
            Source::Literal(bytes) => Self::Literal {
                dtype: value.dtype(),
                dims: value.fact().known_dims(),
                bytes,
            },
            _ => Self::Value(value.id),
        }
    }
}

/// All of an expression but its primitive, whose settings hold floats and so have no hash.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    arguments: Vec<Argument>,
    dtype: Dtype,
    body: usize,
}

/// Past this many expressions on the same arguments, as in a Split into thousands of parts, no more are remembered.
const MAX_PER_KEY: usize = 64;

pub async fn merge<'g>(graph: &'g Graph<'g>) {
    let mut seen: HashMap<Key, Vec<(Rc<Op>, Value<'g>)>> = HashMap::new();
    let mut find_earlier = |value: Value<'g>| {
        let node = value.producer()?;
        if !node.op.is_pure() || node.outputs.len() > 1 {
            return None;
        }
        let key = Key {
            arguments: node.inputs.into_iter().map(Argument::of).collect(),
            dtype: value.dtype(),
            body: node.cursor.body,
        };
        let candidates = seen.entry(key).or_default();
        if let Some((_, earlier)) = candidates.iter().find(|(op, _)| *op == node.op) {
            return Some(*earlier);
        }
        if candidates.len() < MAX_PER_KEY {
            candidates.push((node.op, value));
        }
        None
    };
    graph.sweep(graph.order(), &mut find_earlier).await;
}
