//! Support vector machines, as LIBSVM lays them out.

mod probabilities;

use std::ops::Range;

use onnx_kiln_kernels::gemm::{Likeness, compare};
use onnx_kiln_plan::{Dtype, PostTransform, SvmKernel, call};

use super::scores::{LoneScore, highest, logistic, transform_row, with_complement};
use super::{Matrix, matrix_dims, pack, unpack};
use crate::error::ensure;
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

struct Kernel {
    kind: SvmKernel,
    gamma: f64,
    coef0: f64,
    degree: f64,
}

impl Kernel {
    fn likeness(&self) -> Likeness {
        match self.kind {
            // Expanding the square into products would cancel, on features that are far from zero.
            SvmKernel::Radial => Likeness::SquaredDistance,
            _ => Likeness::Dot,
        }
    }

    fn of(&self, likeness: f64) -> f64 {
        match self.kind {
            SvmKernel::Linear => likeness,
            SvmKernel::Polynomial => (self.gamma * likeness + self.coef0).powf(self.degree),
            SvmKernel::Sigmoid => (self.gamma * likeness + self.coef0).tanh(),
            SvmKernel::Radial => (-self.gamma * likeness).exp(),
        }
    }
}

struct Machine {
    kernel: Kernel,
    feature_count: usize,
    /// The support vectors or, in a machine that has none, the rows of coefficients.
    vectors: Vec<f32>,
    has_support_vectors: bool,
    /// For each vector. A classifier has such a row for each class but one.
    coefficients: Vec<f64>,
    rho: Vec<f64>,
    /// Which vectors belong to each class.
    classes: Vec<Range<usize>>,
    /// For each pair of classes, these map its decision to a probability. They may be empty.
    prob_a: Vec<f64>,
    prob_b: Vec<f64>,
}

fn class_ranges(vectors_per_class: &Value, vector_count: usize) -> Result<Vec<Range<usize>>> {
    let counts = || vectors_per_class.integers();
    let adds_up =
        counts().all(|count| count >= 0) && counts().sum::<i128>() == vector_count as i128;
    ensure!(
        adds_up || vectors_per_class.is_empty(),
        ModelMalformed,
        "'vectors_per_class' does not add up to the {vector_count} support vectors."
    );
    let mut end = 0;
    let range = |count| {
        let start = end;
        end += count as usize;
        start..end
    };
    Ok(counts().map(range).collect())
}

impl Run for call::PackSvm {
    fn run(&self, _: &Context<'_>, lists: Inputs<Self>) -> Result<Value> {
        let numbers = |list: &Value| list.floats().collect::<Vec<f64>>();
        let parameter = |position| lists.kernel_params.floats().nth(position).unwrap_or(0.0);
        let vectors = lists
            .support_vectors
            .present()
            .unwrap_or(&lists.coefficients);
        Ok(pack(Machine {
            kernel: Kernel {
                kind: self.kernel,
                gamma: parameter(0),
                coef0: parameter(1),
                degree: parameter(2),
            },
            feature_count: self.feature_count,
            vectors: vectors.floats().map(|element| element as f32).collect(),
            has_support_vectors: lists.support_vectors.present().is_some(),
            coefficients: numbers(&lists.coefficients),
            rho: numbers(&lists.rho),
            classes: class_ranges(&lists.vectors_per_class, vectors.len() / self.feature_count)?,
            prob_a: numbers(&lists.prob_a),
            prob_b: numbers(&lists.prob_b),
        }))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Each pair of classes, in the order of `rho`.
fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

impl Machine {
    /// `score` takes a row's kernel with each vector, and writes its `width` scores.
    fn score_rows(
        &self,
        features: &Value,
        width: usize,
        score: &mut dyn FnMut(&[f64], &mut [f64]),
    ) -> Result<Value> {
        let [rows, columns] = matrix_dims(features)?;
        ensure!(
            columns == self.feature_count,
            ShapeMismatch,
            "its input has {columns} features, but it takes {}.",
            self.feature_count
        );
        let mut scores = Matrix::zeros(rows, width)?;
        let mut elements = features.floats().map(|element| element as f32);
        let mut likenesses = vec![0.0; self.vectors.len() / columns];
        let mut kernels = vec![0.0; likenesses.len()];
        for row in 0..rows {
            let sample: Vec<f32> = elements.by_ref().take(columns).collect();
            compare(
                &sample,
                &self.vectors,
                self.kernel.likeness(),
                &mut likenesses,
            );
            for (kernel, &likeness) in kernels.iter_mut().zip(&likenesses) {
                *kernel = self.kernel.of(likeness.into());
            }
            score(&kernels, scores.row(row));
        }
        scores.into_value(Dtype::F32)
    }

    /// For each pair of classes. It is positive where the first wins.
    fn decisions(&self, kernels: &[f64]) -> Vec<f64> {
        // A class's vectors have a coefficient against each other class, in a row that skips its own.
        let share = |own: usize, other: usize| {
            let row = if other > own { other - 1 } else { other };
            let coefficients = &self.coefficients[row * kernels.len()..];
            let vectors = &self.classes[own];
            dot(&coefficients[vectors.clone()], &kernels[vectors.clone()])
        };
        let decide = |((first, second), rho)| share(first, second) + share(second, first) + rho;
        pairs(self.classes.len())
            .zip(self.rho.iter().copied())
            .map(decide)
            .collect()
    }

    /// Writes the scores, and gives the class that wins most pairs. That need not be the most probable one.
    fn classify_by_pairs(
        &self,
        kernels: &[f64],
        transform: PostTransform,
        scores: &mut [f64],
    ) -> usize {
        let decisions = self.decisions(kernels);
        let mut wins = vec![0.0; self.classes.len()];
        for ((first, second), &decision) in pairs(wins.len()).zip(&decisions) {
            wins[if decision > 0.0 { first } else { second }] += 1.0;
        }

        if !self.prob_a.is_empty() {
            let chance =
                |pair: usize| logistic(-(decisions[pair] * self.prob_a[pair] + self.prob_b[pair]));
            probabilities::couple((0..decisions.len()).map(chance), scores);
            transform_row(scores, transform);
        } else if let [decision] = decisions[..] {
            let meaning = match transform {
                PostTransform::None => LoneScore::Margin,
                _ => LoneScore::Probability,
            };
            scores.copy_from_slice(&with_complement(decision, meaning, transform));
        } else {
            scores.copy_from_slice(&decisions);
            transform_row(scores, transform);
        }
        highest(&wins)
    }

    /// Like `classify_by_pairs`, for a machine without support vectors.
    fn classify_linearly(
        &self,
        products: &[f64],
        transform: PostTransform,
        scores: &mut [f64],
    ) -> usize {
        for (score, product) in scores.iter_mut().zip(products) {
            *score = product + self.rho[0];
        }
        let mut best = highest(scores);
        // Of two classes, ONNX Runtime takes the second as soon as either score is high enough.
        if scores.len() == 2 && self.prob_a.is_empty() {
            let is_signed = self
                .coefficients
                .iter()
                .any(|&coefficient| coefficient < 0.0);
            let is_high = if is_signed {
                scores[best] > 0.0
            } else {
                scores[best] >= 0.5
            };
            best = best.max(is_high.into());
        }
        transform_row(scores, transform);
        best
    }
}

impl Run for call::SvmRegress {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let machine: &Machine = unpack(&inputs.machine);
        machine.score_rows(&inputs.features, 1, &mut |kernels, scores| {
            let sum = if machine.has_support_vectors {
                dot(kernels, &machine.coefficients)
            } else {
                kernels[0]
            };
            scores[0] = match sum + machine.rho[0] {
                score if !self.one_class => score,
                score if score > 0.0 => 1.0,
                _ => -1.0,
            };
        })
    }
}

impl Run<[Value; 2]> for call::SvmClassify {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 2]> {
        let machine: &Machine = unpack(&inputs.machine);
        let classify = if machine.has_support_vectors {
            Machine::classify_by_pairs
        } else {
            Machine::classify_linearly
        };
        let mut best = Vec::new();
        let scores = machine.score_rows(&inputs.features, self.width, &mut |kernels, scores| {
            best.push(classify(machine, kernels, self.transform, scores));
        })?;
        Ok([Value::from_indices(&[best.len()], &best)?, scores])
    }
}
