//! Whether an output is the expected one.

use onnx_kiln_onnx::{Dtype, Graph};
use serde::Serialize;

use super::tensor::Tensor;

const FLOAT_SHARE: f64 = 1e-3;
const HALF_SHARE: f64 = 1e-2;
/// Lets outputs that are all but zero match.
const ABSOLUTE_SLACK: f64 = 1e-6;
const QUANTIZED_RMS: f64 = 0.1;

#[derive(Clone, Copy)]
pub enum Tolerance {
    /// The largest error, as a share of the largest expected value: as given, or by the output's type.
    Largest(Option<f64>),
    /// The root mean square of the error, as a share of that of the expected values.
    Quantized,
}

impl Tolerance {
    pub fn of(graph: &Graph, given: Option<f64>) -> Self {
        // A last-bit difference before a rounding to 8 bits moves that value a whole step, in any two runtimes.
        let rounds = |op: &str| {
            op.contains("QLinear")
                || op.ends_with("QuantizeLinear")
                || op.contains("DynamicQuantize")
        };
        let has_halves = graph.slots.iter().any(|slot| slot.dtype == Dtype::F16);
        match given {
            None if graph.nodes.iter().any(|node| rounds(&node.op)) => Self::Quantized,
            None if has_halves => Self::Largest(Some(HALF_SHARE)),
            _ => Self::Largest(given),
        }
    }
}

#[derive(Serialize)]
pub struct Difference {
    pub matches: bool,
    /// The largest absolute error. It is infinite, and null in JSON, if a NaN, an infinity or the shape differs.
    pub largest_error: f64,
    /// The largest finite expected value.
    pub largest_value: f64,
    /// Where and how it is wrong; empty for a match.
    pub detail: String,
}

pub fn compare(actual: Option<&Tensor>, expected: &Tensor, tolerance: Tolerance) -> Difference {
    let finite = || expected.numbers().filter(|number| number.is_finite());
    let largest_value = finite().fold(0.0, |largest, number| number.abs().max(largest));
    let comparable = |actual: &&Tensor| {
        actual.describe() == expected.describe() && actual.bytes.len() == expected.bytes.len()
    };
    let Some(actual) = actual.filter(comparable) else {
        let detail = format!(
            "{}, expected {}",
            actual.map_or("missing".into(), Tensor::describe),
            expected.describe()
        );
        return Difference {
            matches: false,
            largest_error: f64::INFINITY,
            largest_value,
            detail,
        };
    };

    let (mut worst, mut squares) = ((0.0, 0, 0.0, 0.0), 0.0);
    for (index, (got, want)) in actual.numbers().zip(expected.numbers()).enumerate() {
        let same = got == want || (got.is_nan() && want.is_nan());
        let error = if same {
            0.0
        } else {
            (got - want).abs().min(f64::INFINITY)
        };
        squares += error * error;
        if error > worst.0 {
            worst = (error, index, got, want);
        }
    }
    let (largest_error, index, got, want) = worst;
    let by_type = if expected.dtype == Dtype::F16 {
        HALF_SHARE
    } else {
        FLOAT_SHARE
    };
    let matches = match tolerance {
        _ if !expected.dtype.is_float() => actual.bytes == expected.bytes,
        Tolerance::Largest(Some(0.0)) => largest_error == 0.0,
        Tolerance::Largest(share) => {
            largest_error <= share.unwrap_or(by_type) * largest_value + ABSOLUTE_SLACK
        }
        Tolerance::Quantized => {
            squares.sqrt()
                <= QUANTIZED_RMS * finite().map(|x| x * x).sum::<f64>().sqrt() + ABSOLUTE_SLACK
        }
    };
    let show = |number: f64| {
        if expected.dtype == Dtype::F32 {
            (number as f32).to_string()
        } else {
            number.to_string()
        }
    };
    let detail = match matches {
        true => String::new(),
        false if largest_error == 0.0 => "integers above 2^53 differ".into(),
        false => format!(
            "{} at {:?}, expected {}",
            show(got),
            position(index, &expected.dims),
            show(want)
        ),
    };
    Difference {
        matches,
        largest_error,
        largest_value,
        detail,
    }
}

fn position(mut index: usize, dims: &[usize]) -> Vec<usize> {
    let mut position = dims.to_vec();
    for axis in position.iter_mut().rev() {
        (*axis, index) = (index % *axis, index / *axis);
    }
    position
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: Tolerance = Tolerance::Largest(None);

    fn row(dtype: Dtype, values: &[f64]) -> Tensor {
        Tensor::from_numbers(dtype, vec![1, values.len()], values.iter().copied()).unwrap()
    }

    #[test]
    fn floats_match_within_a_share_of_the_largest_value() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        let cases = [
            ([100.0, 0.09], [100.0, 0.0], DEFAULT, true),
            ([100.0, 0.11], [100.0, 0.0], DEFAULT, false),
            ([100.0, 5.0], [100.0, 0.0], Tolerance::Quantized, true),
            ([200.0, 0.0], [100.0, 0.0], Tolerance::Quantized, false),
            (
                [1.0, 1e-9],
                [1.0, 0.0],
                Tolerance::Largest(Some(0.0)),
                false,
            ),
            ([nan, infinity], [nan, infinity], DEFAULT, true),
            ([nan, 1.0], [1.0, 1.0], DEFAULT, false),
            ([nan, 1.0], [1.0, 1.0], Tolerance::Quantized, false),
            ([1.0, 1.0], [nan, 1.0], DEFAULT, false),
            ([infinity, 2.0], [infinity, 1.0], DEFAULT, false),
        ];
        for (actual, expected, tolerance, matches) in cases {
            let difference = compare(
                Some(&row(Dtype::F32, &actual)),
                &row(Dtype::F32, &expected),
                tolerance,
            );
            assert_eq!(
                difference.matches, matches,
                "{actual:?} against {expected:?}"
            );
        }
    }

    #[test]
    fn integers_types_and_shapes_must_be_equal() {
        let expected = row(Dtype::I64, &[1e9, 5.0]);
        let detail = |actual: Option<Tensor>| {
            compare(actual.as_ref(), &expected, Tolerance::Quantized).detail
        };
        assert_eq!(detail(Some(expected.clone())), "");
        assert_eq!(
            detail(Some(row(Dtype::I64, &[1e9, 6.0]))),
            "6 at [0, 1], expected 5"
        );
        assert_eq!(
            detail(Some(row(Dtype::I32, &[1e9, 5.0]))),
            "int32[1, 2], expected int64[1, 2]"
        );
        assert_eq!(
            detail(Some(Tensor {
                dims: vec![2],
                ..expected.clone()
            })),
            "int64[2], expected int64[1, 2]"
        );
        assert_eq!(detail(None), "missing, expected int64[1, 2]");
    }
}
