//! Einsum, as transpositions, sums and matrix products.

mod equation;

use onnx_kiln_plan::Reduction;

use self::equation::{Equation, Label, NOT_VALID};
use super::generators::diagonal;
use super::reduction::sum_along;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[operator("Einsum", &["Inputs"], einsum)];

fn einsum<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs = site.variadic_input("Inputs")?;
    let equation = Equation::parse(site.text("equation").unwrap_or_default(), &inputs)?;
    let term = |input: usize| {
        let whole = Term {
            value: inputs[input],
            labels: equation.inputs[input].clone(),
        };
        whole.simplified(&equation.needed_besides(input))
    };

    let mut product = term(0);
    for input in 1..inputs.len() {
        let needed = equation.needed_after(input);
        product = product.times(term(input), &needed).simplified(&needed);
    }
    require(product.labels.len() == equation.output.len(), NOT_VALID)?;
    Ok(vec![product.arranged(&equation.output)])
}

/// A tensor with a label for each axis.
struct Term<'g> {
    value: Value<'g>,
    labels: Vec<Label>,
}

/// A term as a batch of matrices, with the sizes of the axes that were joined into each side.
struct Matrices<'g> {
    value: Value<'g>,
    row_sizes: Value<'g>,
    column_sizes: Value<'g>,
}

impl<'g> Term<'g> {
    fn axis_of(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn labels_where(&self, holds: &dyn Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(holds).collect()
    }

    /// The term's labels must be these, in any order.
    fn arranged(&self, labels: &[Label]) -> Value<'g> {
        if labels == self.labels {
            return self.value;
        }
        let axes = labels.iter().filter_map(|&label| self.axis_of(label));
        let perm: Vec<i64> = axes.map(|axis| axis as i64).collect();
        self.value.transpose(&perm)
    }

    fn summed(mut self, axis: usize) -> Self {
        self.labels.remove(axis);
        self.value = sum_along(self.value, axis as i64);
        self
    }

    /// Two axes with the same label.
    fn repeated_axes(&self) -> Option<[usize; 2]> {
        self.labels.iter().enumerate().find_map(|(axis, &label)| {
            let first = self.axis_of(label)?;
            (first < axis).then_some([first, axis])
        })
    }

    /// The diagonal of two axes takes their place, as the last axis.
    fn diagonal(self, pair: [usize; 2]) -> Self {
        let rank = self.labels.len();
        let mut order: Vec<usize> = (0..rank).filter(|axis| !pair.contains(axis)).collect();
        order.extend(pair);
        let perm: Vec<i64> = order.iter().map(|&axis| axis as i64).collect();
        let squares = self.value.transpose(&perm);
        let value = diagonal(squares, squares.graph.absent()).select(squares, 0.0);
        let labels = order.iter().map(|&axis| self.labels[axis]).collect();
        Self { value, labels }.summed(rank - 1)
    }

    /// Takes the diagonal of each repeated label, and sums the axes that nothing else needs.
    fn simplified(mut self, needed: &[Label]) -> Self {
        while let Some(pair) = self.repeated_axes() {
            self = self.diagonal(pair);
        }
        while let Some(axis) = self.labels.iter().position(|label| !needed.contains(label)) {
            self = self.summed(axis);
        }
        self
    }

    fn as_matrices(&self, batch: &[Label], rows: &[Label], columns: &[Label]) -> Matrices<'g> {
        let x = self.arranged(&[batch, rows, columns].concat());
        let first_row_axis = batch.len() as i64;
        let first_column_axis = first_row_axis + rows.len() as i64;
        let batch_sizes = x.shape_between(0, first_row_axis);
        let row_sizes = x.shape_between(first_row_axis, first_column_axis);
        let column_sizes = x.shape_between(first_column_axis, i64::MAX);
        let height = row_sizes.reduce(Reduction::Product, &[0]);
        let width = column_sizes.reduce(Reduction::Product, &[0]);
        let value = x.reshape_to_sizes(&[batch_sizes, height, width]);
        Matrices {
            value,
            row_sizes,
            column_sizes,
        }
    }

    /// Sums over the labels that both terms have, unless they are `needed` later.
    fn times(self, other: Self, needed: &[Label]) -> Self {
        let batch =
            self.labels_where(&|label| other.labels.contains(label) && needed.contains(label));
        let inner =
            self.labels_where(&|label| other.labels.contains(label) && !needed.contains(label));
        let rows = self.labels_where(&|label| !other.labels.contains(label));
        let columns = other.labels_where(&|label| !self.labels.contains(label));

        let left = self.as_matrices(&batch, &rows, &inner);
        let right = other.as_matrices(&batch, &inner, &columns);
        let product = left.value.matmul(right.value);
        let batch_sizes = product.shape_between(0, batch.len() as i64);
        let value = product.reshape_to_sizes(&[batch_sizes, left.row_sizes, right.column_sizes]);
        Self {
            value,
            labels: [batch, rows, columns].concat(),
        }
    }
}
