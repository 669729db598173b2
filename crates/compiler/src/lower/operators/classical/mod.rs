//! Classical models (`ai.onnx.ml`), and the operators on strings and tokens that prepare their features.
//!
//! The reader has made a slot of each list among their attributes. So a lowering sees the lists' types and lengths, and
//! their values are checked at load.

mod attributes;
mod encoders;
mod linear;
mod ngrams;
mod preprocessing;
mod strings;
mod svm;
mod trees;

use onnx_kiln_onnx::Dtype;

use crate::ir::{Dim, Fact, Value};
use crate::lower::{Site, Table};

pub const TABLES: &[Table] = &[
    encoders::TABLE,
    linear::TABLE,
    ngrams::TABLE,
    preprocessing::TABLE,
    strings::TABLE,
    svm::TABLE,
    trees::TABLE,
];

/// A vector is one sample.
fn as_rows(x: Value<'_>) -> Value<'_> {
    match x.rank() {
        Some(2..) => x,
        _ => x.expand(x.graph.ints(&[1, 1])),
    }
}

/// A model's input, as a matrix with this type.
fn features<'g>(site: &Site<'_, 'g>, dtype: Dtype) -> Result<Value<'g>, String> {
    let x = site.input("X")?;
    match x.rank() {
        Some(1 | 2) | None => Ok(as_rows(x.cast(dtype))),
        Some(rank) => Err(format!("its input has {rank} dimensions, not 1 or 2")),
    }
}

/// The result of a `Pack…` call, which is no tensor.
fn packed() -> Fact {
    Fact::fixed(Dtype::U8, &[]).on_host(true)
}

/// One element for each row of the features.
fn for_each_row(features: Value<'_>, dtype: Dtype) -> Fact {
    Fact::new(dtype, Some(vec![features.dim(-2)]))
}

/// `width` scores for each row of the features.
fn scores_for(features: Value<'_>, dtype: Dtype, width: usize) -> Fact {
    let dims = vec![features.dim(-2), Dim::Known(width as i64)];
    Fact::new(dtype, Some(dims)).on_host(true)
}
