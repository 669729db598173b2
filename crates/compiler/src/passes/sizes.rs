//! Exporters work out each shape anew, from the nearest tensor. A list of sizes that the facts follow is instead read from
//! where those sizes first occur, so that all layers share it, and no tensor is computed only for its shape.

use std::collections::HashMap;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{MAIN_BODY, call, inputs};

use crate::ir::{Dim, Graph, Value};

/// Some neighbouring elements of a list of sizes.
enum Run<'g> {
    Numbers(Vec<i64>),
    Axes { of: Value<'g>, start: i64, end: i64 },
}

/// For each symbol and each body that can read it there: a tensor, and its axis of that size.
#[derive(Default)]
struct Homes<'g>(HashMap<(u32, usize), (Value<'g>, i64)>);

impl<'g> Homes<'g> {
    fn note(&mut self, tensor: Value<'g>, body: usize) {
        for (axis, dim) in (0..).zip(tensor.dims().unwrap_or_default()) {
            if let Dim::Symbol(symbol) = dim {
                self.0.entry((symbol, body)).or_insert((tensor, axis));
            }
        }
    }

    fn runs(&self, sizes: &[Dim], body: usize) -> Option<Vec<Run<'g>>> {
        let mut runs = Vec::new();
        for &size in sizes {
            let symbol = match (size, runs.last_mut()) {
                (Dim::Unknown, _) => return None,
                (_, Some(Run::Axes { of, end, .. })) if of.dim(*end).is(size) => {
                    *end += 1;
                    continue;
                }
                (Dim::Known(number), Some(Run::Numbers(numbers))) => {
                    numbers.push(number);
                    continue;
                }
                (Dim::Known(number), _) => {
                    runs.push(Run::Numbers(vec![number]));
                    continue;
                }
                (Dim::Symbol(symbol), _) => symbol,
            };
            let in_body = |body| self.0.get(&(symbol, body));
            let &(of, start) = in_body(body).or_else(|| in_body(MAIN_BODY))?;
            let end = start + 1;
            runs.push(Run::Axes { of, start, end });
        }
        Some(runs)
    }

    fn read(&self, value: Value<'g>, body: usize) -> Option<Value<'g>> {
        let graph = value.graph;
        let is_list = value.dtype() == Dtype::I64 && value.rank()? <= 1;
        let sizes = value.fact().elements.filter(|_| is_list)?;
        let part = |run: Run<'g>| match run {
            Run::Numbers(numbers) => graph.ints(&numbers),
            Run::Axes { of, start, end } => of.shape_between(start, end),
        };
        let parts: Vec<Value<'g>> = self.runs(&sizes, body)?.into_iter().map(part).collect();
        Some(match parts[..] {
            [] => return None,
            [only] if value.rank() == Some(0) => only.reshape(&[]),
            [only] => only,
            _ => Value::concat(&parts, 0),
        })
    }
}

pub async fn share<'g>(graph: &'g Graph<'g>) {
    let mut homes = Homes::default();
    for input in graph.body(MAIN_BODY).inputs {
        homes.note(input, MAIN_BODY);
    }
    let mut from_home = |value: Value<'g>| {
        let body = graph.cursor.get().body;
        if let Some((_, inputs::Shape { data })) = value.as_call::<call::Shape>() {
            homes.note(data, body);
        }
        homes.read(value, body)
    };
    graph.sweep(graph.order(), &mut from_home).await;
}
