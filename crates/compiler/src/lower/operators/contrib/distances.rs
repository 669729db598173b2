//! Distances between the rows of two matrices.

use crate::lower::operators::reduction::sum_along;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[operator("com.microsoft.CDist", &["A", "B"], distances)];

/// By `|a|² + |b|² - 2ab`, which needs no tensor of all differences.
fn distances<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let (a, b) = (site.input("A")?, site.input("B")?);
    require(
        a.dtype().is_float() && a.dtype() == b.dtype(),
        "it takes floats of one type",
    )?;
    let is_squared = site.choice("metric", &[("sqeuclidean", true), ("euclidean", false)])?;
    let products = a.matmul(b.transpose(&[1, 0]));
    let norms_of_a = sum_along(a * a, 1).unsqueeze(&[1]);
    let norms_of_b = sum_along(b * b, 1);
    // Rounding can take the distance of equal rows below zero.
    let squares = (norms_of_a - products * 2.0 + norms_of_b).abs();
    Ok(vec![if is_squared { squares } else { squares.sqrt() }])
}
