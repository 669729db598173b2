//! Has a run check a length or a position that a formula would otherwise take on trust.

use onnx_kiln_plan::{call, inputs};

use super::{Operand, Value};

/// The integers `x`, each of which must lie from `least` to `most`. `what` is their name in the error.
pub fn within<'g>(
    what: &'static str,
    x: Value<'g>,
    least: impl Operand<'g>,
    most: impl Operand<'g>,
) -> Value<'g> {
    let inputs = inputs::CheckBounds {
        x,
        least: least.beside(x),
        most: most.beside(x),
    };
    x.graph
        .call(call::CheckBounds { what: what.into() }, inputs, x.like())
}
