//! Pools on the device, along one or two axes.

use std::ops::Range;

use onnx_kiln_plan::{DISPUTED_AVERAGE, Pooling};

use crate::backend::{Remap, Window};
use crate::ops::*;

/// The taps of a window that lie inside the input: the position of the first, up to the end of the window or input.
pub(super) fn covered(window: &Window, axis: usize, place: usize, size: usize) -> Range<usize> {
    let (before, dilation) = (window.before[axis], window.dilations[axis]);
    let start = place * window.strides[axis];
    let first = start + before.saturating_sub(start).next_multiple_of(dilation);
    let end = start + (window.kernel[axis] - 1) * dilation + 1;
    first - before..end.saturating_sub(before).min(size)
}

/// The largest element of a window that has none, as in ONNX Runtime.
pub(super) fn lowest(dtype: Dtype) -> f64 {
    match dtype {
        Dtype::F64 => f64::MIN,
        Dtype::F32 => f32::MIN.into(),
        _ => dtype.range().0 as f64,
    }
}

/// Picks the windows along an axis that cover any of the input, unless all do. Dilated taps can straddle it.
fn inhabited_windows(window: &Window, axis: usize, size: usize) -> Remap {
    let pick = |place| match covered(window, axis, place, size).is_empty() {
        true => Remap::FILL,
        false => place as u32,
    };
    let picks: Vec<u32> = (0..window.output[axis]).map(pick).collect();
    Remap(picks.contains(&Remap::FILL).then_some(picks))
}

impl Run for call::Pool {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Pool { x } = inputs;
        let Self {
            pooling,
            kernel,
            ref geometry,
            whole_windows,
        } = *self;
        let [batch, channels, height, width] = geometry.lift(x.dims())?;
        let mut window = geometry.pool_window([height, width], kernel)?;
        let dims = geometry.output_dims(batch, channels, &window);
        if element_count(&dims)? == 0 {
            return Ok(Value::empty(x.dtype(), &dims));
        }
        if whole_windows {
            // The last window reaches less than one stride past the declared padding.
            window.after = [0, 1].map(|axis| window.after[axis] + window.strides[axis]);
        } else if pooling
            == (Pooling::Average {
                count_padding: true,
            })
        {
            let is_disputed = |axis: usize, size: usize| {
                geometry.has_dilated_overhang(axis, size as u64, kernel[axis])
            };
            ensure!(
                !is_disputed(0, height) && !is_disputed(1, width),
                ShapeMismatch,
                "{DISPUTED_AVERAGE}."
            );
        }

        let view = call!(
            cx.engine,
            pool(&lifted(cx, &x, geometry)?, pooling, &window)
        )?;
        let mut pooled = Value::from_view(x.dtype(), view);
        let rows = inhabited_windows(&window, 0, height);
        let columns = inhabited_windows(&window, 1, width);
        if rows.0.is_some() || columns.0.is_some() {
            let fill = if pooling == Pooling::Max {
                lowest(x.dtype())
            } else {
                0.0
            };
            let axes = [Remap(None), Remap(None), rows, columns];
            pooled = remap(cx, &pooled, &axes, &filled(x.dtype(), &[], fill)?)?;
        }
        reshaped(cx, &pooled, &dims)
    }
}
