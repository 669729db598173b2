//! Takes values apart, so that a pattern reads like its formula.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Unary, call, inputs};

use crate::ir::{Op, Value};

impl<'g> Value<'g> {
    /// The inputs of the primitive that gives this value, if that is `op`.
    fn inputs_of<const N: usize>(self, op: Op) -> Option<[Self; N]> {
        let node = self.producer().filter(|node| *node.op == op)?;
        node.inputs.try_into().ok()
    }

    pub(super) fn as_unary(self, op: Unary) -> Option<Self> {
        self.inputs_of(Op::Unary(op)).map(|[argument]| argument)
    }

    pub(super) fn as_binary(self, op: Binary) -> Option<[Self; 2]> {
        self.inputs_of(Op::Binary(op))
    }

    /// The test, and what is chosen where it is true and false.
    pub(super) fn as_select(self) -> Option<[Self; 3]> {
        self.inputs_of(Op::Select)
    }

    /// The factors, if this is a MatMul of floats.
    pub(super) fn as_matmul(self) -> Option<[Self; 2]> {
        let (_, inputs::MatMul { a, b }) = self.as_call::<call::MatMul>()?;
        Some([a, b])
    }

    /// What was sliced, and the start and the end, if this is a run of elements along the last axis.
    pub(super) fn as_slice_of_last_axis(self) -> Option<(Self, Self, Self)> {
        let (_, slice) = self.as_call::<call::Slice>()?;
        let is_last = matches!(slice.axes.ints()?[..], [axis] if slice.data.is_last_axis(axis));
        let is_run = slice.steps.is_absent() || slice.steps.ints()? == [1];
        (is_last && is_run).then_some((slice.data, slice.starts, slice.ends))
    }

    /// What was cast, if this is a cast to float32 on the host.
    pub(super) fn as_cast_to_float(self) -> Option<Self> {
        let (_, inputs::Cast { data }) = self.float()?.as_call::<call::Cast>()?;
        Some(data)
    }

    /// Tries `matcher` on the arguments of a commutative `op`, both ways round.
    pub(super) fn either_way<T>(
        self,
        op: Binary,
        matcher: impl Fn(Self, Self) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.as_binary(op)?;
        matcher(a, b).or_else(|| matcher(b, a))
    }

    /// `x` and `c`, if this is `x · c` or `x / (1 / c)` for a known scalar.
    pub(super) fn as_scaled(self) -> Option<(Self, f64)> {
        if let Some([x, divisor]) = self.as_binary(Binary::Div) {
            return Some((x, 1.0 / divisor.number_beside(x)?));
        }
        self.either_way(Binary::Mul, |x, factor| Some((x, factor.number_beside(x)?)))
    }

    /// Whether this is a known scalar that `is_about` the number.
    pub(super) fn is_about(self, number: f64, beside: Self) -> bool {
        self.number_beside(beside)
            .is_some_and(|own| is_about(own, number))
    }

    pub(super) fn float(self) -> Option<Self> {
        (self.dtype() == Dtype::F32).then_some(self)
    }

    pub(super) fn is_last_axis(self, axis: i64) -> bool {
        axis == -1 || self.rank().is_some_and(|rank| rank as i64 - 1 == axis)
    }
}

/// Whether `found` is a way to write `expected`. A number that float16 holds has only one. Any other may be cut to five
/// digits, or rounded to float16.
pub(super) fn is_about(found: f64, expected: f64) -> bool {
    let as_half = half::f16::from_f64(expected).to_f64();
    let is_close = (found - expected).abs() <= expected.abs() * 2e-5;
    found == as_half || as_half != expected && is_close
}
