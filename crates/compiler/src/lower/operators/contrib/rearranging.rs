//! Operators that pick or rearrange elements, much as ONNX's own do.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Fact, within};
use crate::lower::operators::indexing::gather_tuples;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    // A file that was saved for another device marks where tensors cross to it.
    operator("MemcpyFromHost", &["X"], |site| Ok(vec![site.input("X")?])),
    operator("MemcpyToHost", &["X"], |site| Ok(vec![site.input("X")?])),
    operator("com.microsoft.ExpandDims", &["X", "axis"], |site| {
        let axes = site.input("axis")?.cast(Dtype::I64).reshape(&[1]);
        Ok(vec![site.input("X")?.unsqueeze_axes(axes)])
    }),
    operator("com.microsoft.GatherND", &["data", "indices"], |site| {
        Ok(vec![gather_tuples(
            site.input("data")?,
            site.input("indices")?,
            0,
        )])
    }),
    operator("com.microsoft.UnfoldTensor", &["input"], unfold_tensor),
    operator("com.microsoft.Unique", &["x"], unique),
];

/// As PyTorch's `Tensor.unfold`: windows slide along one axis, and their elements make a new last one.
fn unfold_tensor<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let axis = input.axis(site.int("dim").unwrap_or(-1));
    let (Some(axis), Some(rank)) = (axis, input.rank()) else {
        return Err("its input is not known to have the axis 'dim'".into());
    };
    let (axis, rank) = (axis as i64, rank as i64);
    let step = match site.int("step") {
        Some(_) => site.count("step")? as f64,
        None => 1.0,
    };
    let whole = input.size_of(axis);
    let size = within("size", site.graph.ints(&[site.count("size")?]), 1.0, whole);
    let starts = ((whole - size) / step + 1.0).count_up() * step;
    let windows = input.gather(starts.unsqueeze(&[1]) + size.count_up(), axis);
    let perm: Vec<i64> = (0..=axis)
        .chain(axis + 2..=rank)
        .chain([axis + 1])
        .collect();
    Ok(vec![windows.transpose(&perm)])
}

/// In the order of their first occurrences.
fn unique<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("x")?.reshape(&[-1]);
    let facts = vec![Fact::of_rank(Dtype::I64, Some(1)); 3];
    let call = call::Unique { sorted: false };
    let mut results = site
        .graph
        .call_with_results(call, inputs::Unique { data }, facts);
    // The call gives the positions of the values in the place of the values.
    results[0] = data.gather(results[0], 0);
    Ok(results)
}
