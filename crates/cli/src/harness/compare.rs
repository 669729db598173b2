//! Whether an output is the expected one.

use onnx_kiln_onnx::{Attribute, Dtype, Graph, Node};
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
        let rounds = |Node { op, attributes, .. }: &Node| {
            let allows_int8 = |(name, value): &(String, Attribute)| {
                name == "accuracy_level" && *value == Attribute::Int(4)
            };
            op.contains("QLinear")
                || op.ends_with("QuantizeLinear")
                || op.contains("DynamicQuantize")
                || op.ends_with("MatMulNBits") && attributes.iter().any(allows_int8)
        };
        let has_halves = graph.slots.iter().any(|slot| slot.dtype == Dtype::F16);
        match given {
            None if graph.nodes.iter().any(rounds) => Self::Quantized,
            None if has_halves => Self::Largest(Some(HALF_SHARE)),
            _ => Self::Largest(given),
        }
    }

    fn allows(self, largest: f64, norm: f64, expected: &Tensor, largest_value: f64) -> bool {
        let by_type = if expected.dtype == Dtype::F16 {
            HALF_SHARE
        } else {
            FLOAT_SHARE
        };
        match self {
            Self::Largest(Some(0.0)) => largest == 0.0,
            Self::Largest(share) => {
                largest <= share.unwrap_or(by_type) * largest_value + ABSOLUTE_SLACK
            }
            Self::Quantized => {
                let finite = expected.numbers().filter(|number| number.is_finite());
                let squares: f64 = finite.map(|number| number * number).sum();
                norm <= QUANTIZED_RMS * squares.sqrt() + ABSOLUTE_SLACK
            }
        }
    }
}

#[derive(Serialize)]
pub struct Difference {
    pub matches: bool,
    /// The largest absolute error. It is infinite, and null in JSON, if a NaN, an infinity, a string or the shape differs.
    pub largest_error: f64,
    /// The largest finite expected value.
    pub largest_value: f64,
    /// Where and how it is wrong; empty for a match.
    pub detail: String,
    #[serde(skip)]
    pub distance: Distance,
}

/// How far apart two outputs are, in the terms that suit them.
#[derive(Clone, Copy, Debug)]
pub enum Distance {
    /// `norm` is the root of the sum of the squared errors.
    Floats { largest: f64, norm: f64 },
    /// Integers and strings are mostly labels, so only the count of those that differ means anything.
    Unequal(usize),
    /// The most by which the lengths of an axis differ.
    Shape(usize),
    /// Rounding does not explain it: another type or rank, or another shape that also has new NaNs or infinities.
    Unrelated,
}

pub fn compare(actual: Option<&Tensor>, expected: &Tensor, tolerance: Tolerance) -> Difference {
    let finite = expected.numbers().filter(|number| number.is_finite());
    let largest_value = finite.fold(0.0, |largest, number| number.abs().max(largest));
    let is_comparable = |actual: &&Tensor| {
        let is_whole =
            expected.dtype == Dtype::STRING || actual.bytes.len() == expected.bytes.len();
        actual.describe() == expected.describe() && is_whole
    };
    let Some(actual) = actual.filter(is_comparable) else {
        let found = actual.map_or("missing".into(), Tensor::describe);
        return Difference {
            matches: false,
            largest_error: f64::INFINITY,
            largest_value,
            detail: format!("{found}, expected {}", expected.describe()),
            distance: actual.map_or(Distance::Unrelated, |actual| {
                between_shapes(actual, expected)
            }),
        };
    };

    let Errors { largest, at, norm } = Errors::of(actual, expected);
    let (matches, distance, at) = if expected.dtype.is_float() {
        let matches = tolerance.allows(largest, norm, expected, largest_value);
        (matches, Distance::Floats { largest, norm }, at)
    } else {
        let pairs = actual.elements().zip(expected.elements()).enumerate();
        let unequal: Vec<_> = pairs
            .filter(|(_, (a, b))| a != b)
            .map(|(at, _)| at)
            .collect();
        // Strings have no numbers, and integers above 2^53 may differ and have the same ones.
        let at = unequal
            .first()
            .filter(|_| largest == 0.0)
            .map_or(at, |&first| first);
        (
            actual.bytes == expected.bytes,
            Distance::Unequal(unequal.len()),
            at,
        )
    };
    let detail = || {
        let place = position(at, &expected.dims);
        format!(
            "{} at {place:?}, expected {}",
            show(actual, at),
            show(expected, at)
        )
    };
    Difference {
        matches,
        largest_error: if matches || expected.dtype != Dtype::STRING {
            largest
        } else {
            f64::INFINITY
        },
        largest_value,
        detail: if matches { String::new() } else { detail() },
        distance,
    }
}

fn between_shapes(actual: &Tensor, expected: &Tensor) -> Distance {
    let is_finite = |tensor: &Tensor| tensor.numbers().all(f64::is_finite);
    let is_alike = actual.dtype == expected.dtype
        && actual.dims.len() == expected.dims.len()
        && (is_finite(actual) || !is_finite(expected));
    let gaps = actual
        .dims
        .iter()
        .zip(&expected.dims)
        .map(|(a, b)| a.abs_diff(*b));
    match gaps.max() {
        Some(gap @ 1..) if is_alike => Distance::Shape(gap),
        _ => Distance::Unrelated,
    }
}

struct Errors {
    largest: f64,
    /// The position of the largest.
    at: usize,
    norm: f64,
}

impl Errors {
    fn of(actual: &Tensor, expected: &Tensor) -> Self {
        let (mut largest, mut at, mut squares) = (0.0, 0, 0.0);
        for (index, (got, want)) in actual.numbers().zip(expected.numbers()).enumerate() {
            if got == want || (got.is_nan() && want.is_nan()) {
                continue;
            }
            let error = (got - want).abs().min(f64::INFINITY);
            squares += error * error;
            if error > largest {
                (largest, at) = (error, index);
            }
        }
        Self {
            largest,
            at,
            norm: f64::sqrt(squares),
        }
    }
}

fn show(tensor: &Tensor, at: usize) -> String {
    let bytes = tensor.elements().nth(at).unwrap_or_default();
    let number = || tensor.numbers().nth(at).unwrap_or(f64::NAN);
    match tensor.dtype {
        Dtype::STRING => format!("{:?}", String::from_utf8_lossy(bytes)),
        Dtype::F32 => (number() as f32).to_string(),
        Dtype::I64 => Dtype::I64.integer_at(bytes, 0).to_string(),
        Dtype::U64 => (Dtype::U64.integer_at(bytes, 0) as u64).to_string(),
        _ => number().to_string(),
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

    #[test]
    fn strings_must_be_equal() {
        let strings = |words: [&str; 2]| Tensor::from_strings(vec![2], words.into_iter());
        let detail = |words| compare(Some(&strings(words)), &strings(["", "né"]), DEFAULT).detail;
        assert_eq!(detail(["", "né"]), "");
        assert_eq!(detail(["", "n"]), r#""n" at [1], expected "né""#);
    }
}
