//! Sound and spectra.

mod col2im;
mod fourier;
mod weights;

use crate::error::{bail, ensure};
use crate::{Result, Value};

/// The only element of the input with this name.
fn scalar_input(name: &str, input: &Value) -> Result<f64> {
    ensure!(
        input.len() == 1,
        ShapeMismatch,
        "{name} must be a scalar, not a tensor of shape {:?}.",
        input.dims()
    );
    input.scalar()
}

/// The same for a number of things, which is at least `least`. One that is too large for `usize` becomes its largest.
fn count_input(name: &str, input: &Value, least: usize) -> Result<usize> {
    match scalar_input(name, input)? {
        count if count >= least as f64 => Ok(count as usize),
        _ => bail!(
            InvalidValue,
            "{name} must be at least {least}, not {}.",
            input.int()?
        ),
    }
}
