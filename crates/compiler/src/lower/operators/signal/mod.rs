//! Sound and spectra.

mod col2im;
mod fourier;
mod weights;

use onnx_kiln_onnx::Dtype;

use crate::ir::{Dim, Value};
use crate::lower::{Site, Table};

pub const TABLES: &[Table] = &[col2im::TABLE, fourier::TABLE, weights::TABLE];

/// An input of sizes or counts. It may be absent.
fn integers_or_absent<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input_or_absent(name);
    if input.is_absent() || matches!(input.dtype(), Dtype::I32 | Dtype::I64) {
        Ok(input)
    } else {
        Err(format!("its input '{name}' must be int32 or int64"))
    }
}

fn integers<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    site.input(name)?;
    integers_or_absent(site, name)
}

/// What is known of the number in a scalar.
fn as_dim(scalar: Value<'_>) -> Dim {
    match scalar.elements().as_deref() {
        Some(&[only]) => only,
        _ => Dim::Unknown,
    }
}

/// How many bins a real signal of this length has without their mirror images.
fn onesided_bins(len: Dim) -> Dim {
    len.map(|len| Some(len / 2 + 1))
}
