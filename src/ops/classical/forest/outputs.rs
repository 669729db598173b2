//! From a forest's tallies to labels and scores.

use onnx_kiln_plan::{Aggregate, Dtype, PostTransform, call};

use super::{Forest, Tally, rounded};
use crate::ops::classical::scores::{LoneScore, transform_row, with_complement};
use crate::ops::classical::{Matrix, matrix_dims, unpack};
use crate::ops::indexing::gather;
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

fn write_scores(tallies: &[Tally], transform: PostTransform, scores: &mut [f64]) {
    for (score, tally) in scores.iter_mut().zip(tallies) {
        *score = tally.unwrap_or(0.0);
    }
    transform_row(scores, transform);
}

impl Run for call::ForestRegress {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let forest: &Forest = unpack(&inputs.forest);
        let base_values: Vec<f64> = inputs.base_values.floats().collect();
        let [rows, _] = matrix_dims(&inputs.features)?;
        let mut scores = Matrix::zeros(rows, forest.trees.targets)?;
        forest.tally(&inputs.features, self.aggregate, &mut |row, tallies| {
            if self.aggregate == Aggregate::Average {
                let tree_count = forest.trees.roots.len() as f64;
                tallies
                    .iter_mut()
                    .flatten()
                    .for_each(|sum| *sum /= tree_count);
            }
            for (tally, base) in tallies.iter_mut().zip(&base_values) {
                *tally = Some(tally.unwrap_or(0.0) + base);
            }
            write_scores(tallies, self.transform, scores.row(row));
        })?;
        scores.into_value(self.dtype)
    }
}

/// Each method writes a row's scores, and gives its class's position.
struct Classifier<'a> {
    forest: &'a Forest,
    base_values: Vec<f64>,
    transform: PostTransform,
    dtype: Dtype,
}

impl Classifier<'_> {
    /// A class that no tree voted for cannot win, even if all others have negative scores.
    fn among_many(&self, tallies: &mut [Tally], scores: &mut [f64]) -> usize {
        for (tally, base) in tallies.iter_mut().zip(&self.base_values) {
            *tally = Some(rounded(tally.unwrap_or(0.0) + base, self.dtype));
        }
        write_scores(tallies, self.transform, scores);
        (0..tallies.len()).fold(0, |best, next| {
            if tallies[next] > tallies[best] {
                next
            } else {
                best
            }
        })
    }

    /// Exporters give two classes one score, that of the second, and file it under the first. ONNX does not say how
    /// a single score is read, so this follows ONNX Runtime case by case.
    fn between_two(&self, first: Tally, second: Tally, scores: &mut [f64]) -> usize {
        let meaning = if self.forest.has_negative_weights {
            LoneScore::Margin
        } else {
            LoneScore::Probability
        };
        let raised = |base: f64| rounded(first.unwrap_or(0.0) + base, self.dtype);
        let lone = raised(self.base_values.first().copied().unwrap_or(0.0));
        let voted = if first.is_some() { lone } else { 0.0 };
        let (deciding, pair) = match (second, self.base_values.get(1)) {
            (None, None) => (lone, None),
            (Some(second), None) => (second, Some([voted, second])),
            (None, Some(_)) => (voted, Some([voted, 0.0])),
            (Some(_), Some(&base)) => (
                raised(base),
                Some([first.map_or(0.0, |_| -raised(base)), raised(base)]),
            ),
        };
        match pair {
            Some(pair) => write_scores(&pair.map(Some), self.transform, scores),
            None => scores.copy_from_slice(&with_complement(lone, meaning, self.transform)),
        }
        let boundary = if meaning == LoneScore::Probability {
            0.5
        } else {
            0.0
        };
        usize::from(deciding > boundary)
    }

    fn classify(&self, tallies: &mut [Tally], scores: &mut [f64]) -> usize {
        match *tallies {
            [first, second] if self.forest.has_one_target => {
                self.between_two(first, second, scores)
            }
            _ => self.among_many(tallies, scores),
        }
    }
}

impl Run<[Value; 2]> for call::ForestClassify {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 2]> {
        let forest: &Forest = unpack(&inputs.forest);
        let classifier = Classifier {
            forest,
            base_values: inputs.base_values.floats().collect(),
            transform: self.transform,
            dtype: inputs.features.dtype(),
        };
        let [rows, _] = matrix_dims(&inputs.features)?;
        let mut scores = Matrix::zeros(rows, forest.trees.targets)?;
        let mut best = Vec::new();
        forest.tally(&inputs.features, Aggregate::Sum, &mut |row, tallies| {
            best.push(classifier.classify(tallies, scores.row(row)));
        })?;

        let positions = Value::from_indices(&[rows], &best)?;
        let labels = gather(cx, inputs.labels, positions, 0)?;
        Ok([labels, scores.into_value(Dtype::F32)?])
    }
}
