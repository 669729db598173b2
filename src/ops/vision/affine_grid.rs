//! AffineGrid: a translation, to which each axis adds its coordinates times a column of the matrix.

use crate::ops::*;

/// The first operand, plus the product of the other two.
const ADD_PRODUCT: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Load(2),
    Step::Binary(Binary::Mul, 1, 2),
    Step::Binary(Binary::Add, 0, 3),
];

/// From -1 to 1: the centres of the outer pixels if `align_corners`, or else their outer sides.
fn coordinate(position: usize, size: usize, align_corners: bool) -> f64 {
    let (position, size) = (position as f64, size as f64);
    match align_corners {
        // A single pixel is both corners, and ONNX Runtime takes it for the last.
        true if size == 1.0 => 1.0,
        true => 2.0 * position / (size - 1.0) - 1.0,
        false => (2.0 * position + 1.0) / size - 1.0,
    }
}

impl Run for call::AffineGrid {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::AffineGrid { theta, size } = inputs;
        let size = size.sizes("size")?;
        let rank = size.len().saturating_sub(2);
        ensure!(
            matches!(rank, 2 | 3) && theta.dims() == [size[0], rank, rank + 1],
            ShapeMismatch,
            "theta of shape {:?} does not transform images or volumes of size {size:?}.",
            theta.dims()
        );
        let (batch, spatial) = (size[0], &size[2..]);
        let dims = [&[batch], spatial, &[rank]].concat();
        if element_count(&dims)? == 0 {
            return Ok(Value::empty(Dtype::F32, &dims));
        }

        let single = vec![1; dims.len()];
        let column_dims = [&[batch], &single[..rank], &[rank]].concat();
        let column = |number: usize| {
            let column = theta.with_layout(theta.layout().slice(2, number, 1, 1));
            reshaped(cx, &column, &column_dims)
        };
        let mut grid = column(rank)?;
        for (axis, &size) in spatial.iter().enumerate() {
            let coordinates =
                (0..size).map(|position| coordinate(position, size, self.align_corners));
            let line =
                Value::from_floats(Dtype::F32, &with_size(&single, 1 + axis, size), coordinates)?;
            // The matrix lists the last axis first.
            grid = map(
                cx,
                vec![grid, line, column(rank - 1 - axis)?],
                ADD_PRODUCT,
                Dtype::F32,
            )?;
        }
        Ok(grid)
    }
}
