//! Reads images between their pixels, for GridSample and DeformConv.

use super::*;

/// Up to here, a float32 coordinate can name every pixel.
const MAX_SIDE: usize = 1 << f32::MANTISSA_DIGITS;

impl Run for call::Sample {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Sample { x, rows, columns } = inputs;
        let [batch, channels, height, width] = image_dims(&x)?;
        ensure!(
            height.max(width) <= MAX_SIDE,
            LimitExceeded,
            "an image of {height} by {width} is past the limit of {MAX_SIDE} rows or columns."
        );
        let fits = rows.dims().first() == Some(&batch) && rows.dims() == columns.dims();
        ensure!(
            fits,
            ShapeMismatch,
            "points of shape {:?} do not fit images of shape {:?}.",
            rows.dims(),
            x.dims()
        );
        let dims = [&[batch, channels], &rows.dims()[1..]].concat();
        if element_count(&dims)? == 0 || x.is_empty() {
            return filled(Dtype::F32, &dims, 0.0);
        }
        let flat = |coordinates: &Value| {
            cx.view(&reshaped(cx, coordinates, &[batch, rows.len() / batch])?)
        };
        let samples = call!(
            cx.engine,
            sample(&cx.view(&x)?, &flat(&rows)?, &flat(&columns)?)
        )?;
        reshaped(cx, &float(samples), &dims)
    }
}
