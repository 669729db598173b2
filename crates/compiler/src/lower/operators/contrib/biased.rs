//! Operators that add a bias ahead of what they do.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Unary;

use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::shape::halves;
use crate::lower::operators::softmax::softmax;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("com.microsoft.BiasAdd", &["X", "bias", "skip"], |site| {
        let biased = site.float_input("X")? + site.float_input("bias")?;
        Ok(vec![biased + site.float_input("skip")?])
    }),
    operator("com.microsoft.BiasSplitGelu", &["X", "bias"], |site| {
        let [x, gate] = halves(site.float_input("X")? + site.float_input("bias")?, -1);
        Ok(vec![x * gate.unary(Unary::Gelu)])
    }),
    operator("com.microsoft.BiasSoftmax", &["data", "bias"], bias_softmax),
    operator(
        "com.microsoft.BiasDropout",
        &["data", "bias", "residual", "ratio", "training_mode"],
        bias_dropout,
    ),
];

/// The axes from `axis` on make one row. The bias has fewer rows than the data, whatever its shape.
fn bias_softmax<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.float_input("data")?;
    let rows = data.flatten(site.int("axis").unwrap_or(1));
    let [one, rest] = [1, -1].map(|size| site.graph.ints(&[size]));
    let row_len = rows.size_of(1);
    let bias = site.float_input("bias")?.reshape_to_sizes(&[rest, row_len]);
    let bias_rows = bias.size_of(0);

    let biased = if site.flag("is_inner_broadcast", false) {
        // Each row of the bias serves a run of rows.
        let runs = rows.reshape_to_sizes(&[bias_rows, rest, row_len]);
        runs + bias.reshape_to_sizes(&[bias_rows, one, row_len])
    } else {
        rows.reshape_to_sizes(&[rest, bias_rows, row_len]) + bias
    };
    Ok(vec![softmax(biased, -1).reshape_like(data)])
}

fn bias_dropout<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["seed"]);
    site.ignore_input("ratio");
    let training_mode = site.optional_input("training_mode");
    require(
        training_mode.is_none_or(|mode| mode.ints() == Some(vec![0])),
        "training is not supported",
    )?;
    let data = site.float_input("data")?;
    let output = with_bias(
        data + site.float_input("bias")?,
        site.optional_float_input("residual"),
    );
    let mask = site.graph.scalar(Dtype::BOOL, 1.0).expand(data.shape());
    Ok(vec![output, mask])
}
