//! Reads images between their pixels, for GridSample and DeformConv.

use super::*;

/// Interpolates `[batch, channels, height, width]` linearly, with zeros around it. `rows` and `columns` count pixels,
/// and have one shape: `[batch, points…]`. Gives `[batch, channels, points…]`.
pub fn sample(cx: &Context<'_>, x: Value, rows: Value, columns: Value) -> Result<Value> {
    let [batch, channels, ..] = image_dims(&x)?;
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
    let flat =
        |coordinates: &Value| cx.view(&reshaped(cx, coordinates, &[batch, rows.len() / batch])?);
    let samples = call!(
        cx.engine,
        sample(&cx.view(&x)?, &flat(&rows)?, &flat(&columns)?)
    )?;
    reshaped(cx, &float(samples), &dims)
}
