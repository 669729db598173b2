//! From a model's scores to its outputs. ONNX says little about a lone score, so ONNX Runtime's choices hold.

use std::f64::consts::{PI, SQRT_2};

use onnx_kiln_plan::{Dtype, PostTransform, call};

use super::{Matrix, matrix_dims};
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

/// What the lone score of a model with two classes says about the second.
#[derive(Clone, Copy, PartialEq)]
pub enum LoneScore {
    Probability,
    /// How far the sample is from the boundary, on the side of that class.
    Margin,
}

pub fn logistic(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

/// By Winitzki's approximation of erf⁻¹. ONNX Runtime and ONNX's reference both use it, and it is off by up to 0.2%.
fn probit(probability: f64) -> f64 {
    const A: f64 = 0.147;
    let x = 2.0 * probability - 1.0;
    let log = (1.0 - x * x).ln();
    let offset = 2.0 / (PI * A) + log / 2.0;
    let square = (offset * offset - log / A).sqrt() - offset;
    SQRT_2 * square.sqrt().copysign(x)
}

/// Scores for which `counts` does not hold become zero.
fn softmax(row: &mut [f64], counts: fn(f64) -> bool) {
    let counted = row.iter().copied().filter(|&score| counts(score));
    let highest = counted.fold(f64::NEG_INFINITY, f64::max);
    for score in &mut *row {
        *score = if counts(*score) {
            (*score - highest).exp()
        } else {
            0.0
        };
    }
    let sum: f64 = row.iter().sum();
    row.iter_mut().for_each(|score| *score /= sum);
}

pub fn transform_row(row: &mut [f64], transform: PostTransform) {
    const NEARLY_ZERO: f64 = 1e-7;
    match transform {
        PostTransform::Probit => row.iter_mut().for_each(|score| *score = probit(*score)),
        PostTransform::None => {}
        _ if row.len() == 1 => {}
        PostTransform::Logistic => row.iter_mut().for_each(|score| *score = logistic(*score)),
        PostTransform::Softmax => softmax(row, |_| true),
        PostTransform::SoftmaxZero => {
            softmax(row, |score| score.is_nan() || score.abs() > NEARLY_ZERO)
        }
    }
}

/// The outputs for both classes.
pub fn with_complement(score: f64, meaning: LoneScore, transform: PostTransform) -> [f64; 2] {
    match (transform, meaning) {
        (PostTransform::Logistic, _) => [logistic(-score), logistic(score)],
        (PostTransform::Probit, _) => [-probit(score), probit(score)],
        (_, LoneScore::Probability) => [1.0 - score, score],
        (_, LoneScore::Margin) => [-score, score],
    }
}

/// The position of the first of the highest scores.
pub fn highest(row: &[f64]) -> usize {
    (0..row.len()).fold(
        0,
        |best, next| if row[next] > row[best] { next } else { best },
    )
}

impl Run for call::TransformScores {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let [rows, _] = matrix_dims(&inputs.scores)?;
        if self.adds_complement {
            let both = |score| with_complement(score, LoneScore::Probability, self.transform);
            return Value::from_floats(
                Dtype::F32,
                &[rows, 2],
                inputs.scores.floats().flat_map(both),
            );
        }
        let mut scores = Matrix::read(&inputs.scores)?;
        for row in 0..rows {
            transform_row(scores.row(row), self.transform);
        }
        scores.into_value(Dtype::F32)
    }
}

impl Run for call::BestClass {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let mut scores = Matrix::read(&inputs.scores)?;
        let [rows, _] = scores.dims;
        let best = |row| match scores.row(row) {
            [lone] => i128::from(*lone > 0.0),
            several => highest(several) as i128,
        };
        Value::from_integers(Dtype::I64, &[rows], (0..rows).map(best))
    }
}
