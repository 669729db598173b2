//! Determinants and inverses, by Gaussian elimination in float64 on the host.

use onnx_kiln_kernels::gemm::subtract_multiple;

use super::*;

/// The time grows with the cube of this, and a run cannot pause within one call.
const MAX_SIZE: usize = 2048;

/// The dimensions ahead of the matrices, and the matrices' size.
fn batch_and_size(matrices: &Value) -> Result<(&[usize], usize)> {
    let (batch, size) = match *matrices.dims() {
        [ref batch @ .., rows, columns] if rows == columns => (batch, rows),
        _ => bail!(
            ShapeMismatch,
            "{:?} is not the shape of square matrices.",
            matrices.dims()
        ),
    };
    ensure!(
        size <= MAX_SIZE,
        LimitExceeded,
        "a matrix of {size} rows is past the limit of {MAX_SIZE}."
    );
    Ok((batch, size))
}

/// Makes the square at the left of these rows upper triangular, and returns its determinant.
fn eliminate(rows: &mut [Vec<f64>]) -> f64 {
    let mut determinant = 1.0;
    for column in 0..rows.len() {
        // In this order NaN is the largest, so it reaches the result.
        let by_magnitude =
            |a: &usize, b: &usize| rows[*a][column].abs().total_cmp(&rows[*b][column].abs());
        let largest = (column..rows.len()).max_by(by_magnitude).unwrap_or(column);
        if largest != column {
            rows.swap(column, largest);
            determinant = -determinant;
        }

        let (done, below) = rows.split_at_mut(column + 1);
        let pivot_row = &done[column][column..];
        let pivot = pivot_row[0];
        determinant *= pivot;
        if pivot == 0.0 {
            continue;
        }
        for row in below {
            let factor = row[column] / pivot;
            subtract_multiple(&mut row[column..], factor, pivot_row);
        }
    }
    determinant
}

/// Appends the inverse. A singular matrix gives infinities or NaN.
fn invert(mut rows: Vec<Vec<f64>>, inverses: &mut Vec<f64>) {
    let size = rows.len();
    for (number, row) in rows.iter_mut().enumerate() {
        row.resize(2 * size, 0.0);
        row[size + number] = 1.0;
    }
    eliminate(&mut rows);
    for column in (0..size).rev() {
        let (above, rest) = rows.split_at_mut(column);
        let pivot = rest[0][column];
        let solved = &mut rest[0][size..];
        solved.iter_mut().for_each(|element| *element /= pivot);
        for row in above {
            let factor = row[column];
            subtract_multiple(&mut row[size..], factor, solved);
        }
    }
    for row in rows {
        inverses.extend_from_slice(&row[size..]);
    }
}

/// Each matrix in turn, as its rows.
fn each_matrix(elements: &[f64], size: usize) -> impl Iterator<Item = Vec<Vec<f64>>> {
    let rows_of = move |matrix: &[f64]| matrix.chunks(size).map(<[f64]>::to_vec).collect();
    elements.chunks(size * size).map(rows_of)
}

impl Run for call::Determinant {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Determinant { matrices } = inputs;
        let (batch, size) = batch_and_size(&matrices)?;
        if size == 0 {
            return filled(matrices.dtype(), batch, 1.0);
        }
        let elements = matrices.to_doubles()?;
        let determinants = each_matrix(&elements, size).map(|mut rows| eliminate(&mut rows));
        Value::from_doubles(matrices.dtype(), batch, determinants.collect())
    }
}

impl Run for call::Inverse {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Inverse { matrices } = inputs;
        let (_, size) = batch_and_size(&matrices)?;
        if size == 0 {
            return Ok(matrices);
        }
        let mut inverses = Vec::new();
        for rows in each_matrix(&matrices.to_doubles()?, size) {
            invert(rows, &mut inverses);
        }
        Value::from_doubles(matrices.dtype(), matrices.dims(), inverses)
    }
}
