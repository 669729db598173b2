//! Einsum, as transpositions, sums and matrix products.

use onnx_kiln_onnx::limits;

use super::shape::triangle;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::Value;

pub const TABLE: Table = &[("Einsum", einsum)];

/// A letter, or for an axis of the ellipsis a negative number that counts from its end.
type Label = i64;

struct Term<'g> {
    value: Value<'g>,
    labels: Vec<Label>,
}

fn parse(text: &str, ellipsis: impl Fn(usize) -> Option<usize>) -> Result<Vec<Label>, String> {
    let (ahead, behind) = text.split_once("...").unwrap_or((text, ""));
    let letters = ahead.len() + behind.len();
    require(
        letters <= limits::RANK
            && ahead
                .bytes()
                .chain(behind.bytes())
                .all(|it| it.is_ascii_alphabetic()),
        "its equation is not valid",
    )?;
    let hidden = if letters == text.len() {
        0
    } else {
        ellipsis(letters).ok_or("its input's rank is not known")?
    };
    Ok(ahead
        .bytes()
        .map(Label::from)
        .chain(-(hidden as Label)..0)
        .chain(behind.bytes().map(Label::from))
        .collect())
}

impl<'g> Term<'g> {
    /// The labels must be these, in any order.
    fn arranged(&self, labels: &[Label]) -> Value<'g> {
        let axes: Vec<i64> = labels
            .iter()
            .filter_map(|label| self.labels.iter().position(|it| it == label))
            .map(|at| at as i64)
            .collect();
        if labels == self.labels {
            self.value
        } else {
            self.value.transpose(&axes)
        }
    }

    fn summed(mut self, axis: usize) -> Self {
        self.labels.remove(axis);
        Self {
            value: self.value.reduce_over(
                "Sum",
                self.value.graph.ints(&[axis as i64]),
                false,
                false,
            ),
            ..self
        }
    }

    /// Takes the diagonal of each repeated label, and sums the axes that nothing else needs.
    fn simplified(mut self, needed: &[Label]) -> Self {
        let earlier = |labels: &[Label], axis: usize| {
            labels[..axis]
                .iter()
                .position(|it| *it == labels[axis])
                .map(|first| [first, axis])
        };
        while let Some(pair) = (0..self.labels.len()).find_map(|axis| earlier(&self.labels, axis)) {
            let order: Vec<usize> = (0..self.labels.len())
                .filter(|axis| !pair.contains(axis))
                .chain(pair)
                .collect();
            let square = self
                .value
                .transpose(&order.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
            let [upper, lower] =
                [true, false].map(|upper| triangle(square, square.graph.absent(), upper));
            let labels = order.iter().map(|&axis| self.labels[axis]).collect();
            self = Self {
                value: upper.min(lower).select(square, 0.0),
                labels,
            }
            .summed(order.len() - 1);
        }
        while let Some(axis) = self.labels.iter().position(|label| !needed.contains(label)) {
            self = self.summed(axis);
        }
        self
    }

    fn times(self, other: Self, needed: &[Label]) -> Self {
        let only = |of: &Self, not: &Self| {
            of.labels
                .iter()
                .copied()
                .filter(|it| !not.labels.contains(it))
                .collect::<Vec<_>>()
        };
        let shared = self
            .labels
            .iter()
            .copied()
            .filter(|label| other.labels.contains(label));
        let ((batch, inner), rows, columns): ((Vec<_>, Vec<_>), _, _) = (
            shared.partition(|it| needed.contains(it)),
            only(&self, &other),
            only(&other, &self),
        );
        let outer = batch.len() as i64;
        // The matrix, and the sizes that its two sides stand for.
        let matrix = |term: &Self, first: &[Label], second: &[Label]| {
            let (x, middle) = (
                term.arranged(&[&batch, first, second].concat()),
                outer + first.len() as i64,
            );
            let sides = [
                x.shape_between(outer, middle),
                x.shape_between(middle, i64::MAX),
            ];
            let [height, width] = sides.map(|sizes| sizes.reduce("Product", &[0]));
            (
                x.reshape_to_sizes(&[x.shape_between(0, outer), height, width]),
                sides,
            )
        };
        let ((left, [row_sizes, _]), (right, [_, column_sizes])) = (
            matrix(&self, &rows, &inner),
            matrix(&other, &inner, &columns),
        );
        let product = left.matmul(right);
        let shape = Value::concat(
            &[product.shape_between(0, outer), row_sizes, column_sizes],
            0,
        );
        Self {
            value: product.reshape_to(shape, true),
            labels: [batch, rows, columns].concat(),
        }
    }
}

fn einsum<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (equation, inputs) = (
        s.text("equation").unwrap_or_default().replace(' ', ""),
        s.rest(0)?,
    );
    let (left, right) = equation
        .split_once("->")
        .map_or((&*equation, None), |(left, right)| (left, Some(right)));
    require(
        left.split(',').count() == inputs.len(),
        "its equation does not fit its inputs",
    )?;
    let labels = left
        .split(',')
        .zip(&inputs)
        .map(|(text, input)| parse(text, |letters| input.rank()?.checked_sub(letters)));
    let labels = labels.collect::<Result<Vec<_>, _>>()?;
    let mut all = labels.concat();
    all.sort_unstable();
    let result = match right {
        Some(text) => parse(text, |_| {
            Some(-all.first().map_or(0, |&first| first.min(0)) as usize)
        })?,
        None => all
            .chunk_by(Label::eq)
            .filter(|same| same.len() == 1 || same[0] < 0)
            .map(|same| same[0])
            .collect(),
    };

    let term = |at: usize| {
        let needed = [
            &labels[..at],
            &labels[at + 1..],
            std::slice::from_ref(&result),
        ]
        .concat()
        .concat();
        Term {
            value: inputs[at],
            labels: labels[at].clone(),
        }
        .simplified(&needed)
    };
    let product = (1..inputs.len()).fold(term(0), |product, at| {
        let needed = [labels[at + 1..].concat(), result.clone()].concat();
        product.times(term(at), &needed).simplified(&needed)
    });
    require(
        product.labels.len() == result.len(),
        "its equation is not valid",
    )?;
    Ok(vec![product.arranged(&result)])
}
