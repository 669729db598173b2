//! Operators that take indices.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Addressing, Binary, call, inputs};

use super::shape::{pick, same_rank};
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

const SCATTER_INPUTS: &[&str] = &["data", "indices", "updates"];

pub const TABLE: Table = &[
    operator("Gather", &["data", "indices"], gather),
    operator("GatherElements", &["data", "indices"], gather_elements),
    operator("GatherND", &["data", "indices"], gather_nd),
    operator("Scatter", SCATTER_INPUTS, scatter_elements),
    operator("ScatterElements", SCATTER_INPUTS, scatter_elements),
    operator("ScatterND", SCATTER_INPUTS, |site| {
        scatter(site, Addressing::Tuples)
    }),
    operator("Compress", &["input", "condition"], compress),
    operator("OneHot", &["indices", "depth", "values"], one_hot),
    operator(
        "ReverseSequence",
        &["input", "sequence_lens"],
        reverse_sequence,
    ),
];

fn gather<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let indices = site.input("indices")?;
    Ok(vec![data.gather(indices, site.int("axis").unwrap_or(0))])
}

fn gather_elements<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let indices = site.input("indices")?;
    Ok(vec![
        data.gather_elements(indices, site.int("axis").unwrap_or(0)),
    ])
}

fn gather_nd<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let indices = site.input("indices")?;
    let batch_dims = site.int("batch_dims").unwrap_or(0);
    let batch_axes = usize::try_from(batch_dims).map_err(|_| "batch_dims is negative")?;
    Ok(vec![gather_tuples(data, indices, batch_axes)])
}

fn gathered_dims(data: Value<'_>, indices: Value<'_>, batch_axes: usize) -> Option<Vec<Dim>> {
    let mut dims = indices.dims()?;
    let tuple_len = usize::try_from(dims.pop()?.known()?).ok()?;
    let indexed_axes = batch_axes.checked_add(tuple_len)?;
    dims.extend(data.dims()?.get(indexed_axes..)?);
    Some(dims)
}

/// As GatherND.
pub fn gather_tuples<'g>(data: Value<'g>, indices: Value<'g>, batch_axes: usize) -> Value<'g> {
    let fact = data.moved(gathered_dims(data, indices, batch_axes));
    data.graph.call(
        call::GatherNd { batch_axes },
        inputs::GatherNd { data, indices },
        fact,
    )
}

fn scatter_elements<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let axis = site.int("axis").unwrap_or(0);
    scatter(site, Addressing::Elements { axis })
}

/// What an update does to its element.
#[derive(Clone, Copy)]
enum Update {
    Replace,
    Combine(Binary),
    Average,
}

const SCATTER_REDUCTIONS: &[(&str, Update)] = &[
    ("none", Update::Replace),
    ("add", Update::Combine(Binary::Add)),
    ("mul", Update::Combine(Binary::Mul)),
    ("max", Update::Combine(Binary::Max)),
    ("min", Update::Combine(Binary::Min)),
    ("mean", Update::Average),
];

fn scatter<'g>(site: &Site<'_, 'g>, addressing: Addressing) -> Outcome<'g> {
    let data = site.input("data")?;
    let indices = site.input("indices")?;
    let updates = site.input("updates")?;
    require(
        data.dtype() == updates.dtype(),
        "its data and updates have different types",
    )?;
    let output = match site.choice("reduction", SCATTER_REDUCTIONS)? {
        Update::Combine(op) => {
            let inputs = inputs::Accumulate {
                data,
                indices,
                updates,
            };
            let fact = data.like().on_host(true);
            site.graph
                .call(call::Accumulate { addressing, op }, inputs, fact)
        }
        Update::Average => {
            require(data.dtype() != Dtype::BOOL, "booleans have no mean")?;
            let inputs = inputs::ScatterMean {
                data,
                indices,
                updates,
            };
            let fact = data.like().on_host(true);
            site.graph
                .call(call::ScatterMean { addressing }, inputs, fact)
        }
        Update::Replace => {
            let inputs = inputs::Scatter {
                data,
                indices,
                updates,
            };
            let fact = data
                .like()
                .on_host(data.is_on_host() && updates.is_on_host());
            site.graph.call(call::Scatter { addressing }, inputs, fact)
        }
    };
    Ok(vec![output])
}

fn compress<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input")?;
    let condition = site.input("condition")?;
    let axis = site.int("axis");
    let fact = match axis {
        Some(_) => same_rank(data),
        None => data.moved(Some(vec![Dim::Unknown])),
    };
    Ok(vec![site.graph.call(
        call::Compress { axis },
        inputs::Compress { data, condition },
        fact,
    )])
}

/// Adds an axis with `depth` positions. It holds `on_value` where the position is the index, and else `off_value`.
pub fn with_hot_axis<'g>(inputs: inputs::OneHot<Value<'g>>, axis: i64) -> Value<'g> {
    let size = inputs
        .depth
        .elements()
        .and_then(|elements| elements.first().copied())
        .filter(|size| size.known().is_none_or(|size| size >= 0));
    let with_axis = inputs.indices.unsqueeze(&[axis]);
    let dims = with_axis.with_dim(axis, size.unwrap_or(Dim::Unknown));
    let fact = Fact::new(inputs.on_value.dtype(), dims).on_host(true);
    with_axis.graph.call(call::OneHot { axis }, inputs, fact)
}

fn one_hot<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let values = site.input("values")?;
    let inputs = inputs::OneHot {
        indices: site.input("indices")?.cast(Dtype::I64),
        depth: site.input("depth")?.cast(Dtype::I64).reshape(&[]),
        off_value: pick(values, 0, 0),
        on_value: pick(values, 0, 1),
    };
    Ok(vec![with_hot_axis(inputs, site.int("axis").unwrap_or(-1))])
}

fn reverse_sequence<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let batch_axis = site.int("batch_axis").unwrap_or(1);
    let time_axis = site.int("time_axis").unwrap_or(0);
    let lengths = site
        .input("sequence_lens")?
        .cast(Dtype::I64)
        .along(input, batch_axis);
    let steps = input.size_of(time_axis).count_up().along(input, time_axis);
    let sources = steps.less(lengths).select(lengths - steps - 1.0, steps);
    Ok(vec![
        input.gather_elements(sources.expand(input.shape()), time_axis),
    ])
}
