//! Functions of square matrices.

use onnx_kiln_plan::{call, inputs};

use crate::ir::{Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Det", &["X"], determinant),
    operator("com.microsoft.Inverse", &["X"], inverse),
];

fn matrices<'g>(site: &Site<'_, 'g>) -> Result<Value<'g>, String> {
    let matrices = site.input("X")?;
    require(matrices.dtype().is_float(), "it takes floats alone")?;
    Ok(matrices)
}

fn determinant<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let matrices = matrices(site)?;
    let batch = matrices
        .dims()
        .and_then(|dims| Some(dims.split_last_chunk::<2>()?.0.to_vec()));
    let fact = Fact::new(matrices.dtype(), batch).on_host(true);
    Ok(vec![site.graph.call(
        call::Determinant {},
        inputs::Determinant { matrices },
        fact,
    )])
}

fn inverse<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let matrices = matrices(site)?;
    let fact = matrices.like().on_host(true);
    Ok(vec![site.graph.call(
        call::Inverse {},
        inputs::Inverse { matrices },
        fact,
    )])
}
