//! Takes values apart, so that a pattern reads like its formula.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Op, Value};

impl<'g> Value<'g> {
    /// The argument, if this is `op` of one.
    pub(super) fn as_unary(self, op: &str) -> Option<Self> {
        let (Op::Unary(found), inputs) = self.producer()? else {
            return None;
        };
        (found == op).then(|| inputs[0])
    }

    pub(super) fn as_binary(self, op: &str) -> Option<[Self; 2]> {
        let (Op::Binary(found), inputs) = self.producer()? else {
            return None;
        };
        (found == op).then(|| [inputs[0], inputs[1]])
    }

    /// Tries `matcher` on the arguments of a commutative `op`, both ways round.
    pub(super) fn either_way<T>(
        self,
        op: &str,
        matcher: impl Fn(Self, Self) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.as_binary(op)?;
        matcher(a, b).or_else(|| matcher(b, a))
    }

    /// `x` and `c`, if this is `x · c` or `x / (1 / c)` for a known scalar.
    pub(super) fn as_scaled(self) -> Option<(Self, f64)> {
        let divided = self
            .as_binary("Div")
            .and_then(|[x, by]| Some((x, 1.0 / by.number_beside(x)?)));
        divided.or_else(|| self.either_way("Mul", |x, by| Some((x, by.number_beside(x)?))))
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
        axis == -1 || self.rank().is_some_and(|rank| rank as i64 == axis + 1)
    }
}

/// Whether `found` is a way to write `expected`. A number that float16 holds has only one. Any other may be cut to five
/// digits, or rounded to float16.
pub(super) fn is_about(found: f64, expected: f64) -> bool {
    let as_half = half::f16::from_f64(expected).to_f64();
    found == as_half || as_half != expected && (found - expected).abs() <= expected.abs() * 2e-5
}
