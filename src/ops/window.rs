//! ONNX's rules for padding and output sizes.

use onnx_kiln_plan::Pads;

use super::*;
use crate::backend::{FilterSpec, Window};

pub(super) trait Sliding {
    fn spec(&self) -> FilterSpec;
    /// An input's or a filter's dimensions, with a height.
    fn lift(&self, dims: &[usize]) -> Result<[usize; 4]>;
    fn output_dims(&self, batch: usize, channels: usize, window: &Window) -> Vec<usize>;
    fn window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window>;
    /// Like `window`, but for a window that is a little larger than the padded input. As in ONNX Runtime, the count
    /// of its steps is rounded towards zero, so it has one place or none.
    fn pool_window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window>;
    fn transposed_window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window>;
}

/// With the explicit padding alone, and no output yet.
fn start(geometry: &Geometry, kernel: [usize; 2]) -> Window {
    let Geometry {
        strides,
        dilations,
        pads,
        ..
    } = *geometry;
    let [before, after] = match pads {
        Pads::Explicit([top, left, bottom, right]) => [[top, left], [bottom, right]],
        _ => [[0; 2]; 2],
    };
    Window {
        kernel,
        strides,
        dilations,
        before,
        after,
        output: [0; 2],
    }
}

/// Shares out padding that is not explicit.
fn share(pads: Pads, window: &mut Window, axis: usize, total: usize) {
    window.before[axis] = if pads == Pads::SameUpper {
        total / 2
    } else {
        total.div_ceil(2)
    };
    window.after[axis] = total - window.before[axis];
}

fn slide(
    geometry: &Geometry,
    input: [usize; 2],
    kernel: [usize; 2],
    may_be_larger: bool,
) -> Result<Window> {
    let mut window = start(geometry, kernel);
    for axis in 0..2 {
        let (size, stride) = (input[axis], geometry.strides[axis]);
        let reach = (kernel[axis] - 1) * geometry.dilations[axis] + 1;
        // A volume's second pool meets this where the first had no place.
        if may_be_larger && size == 0 && reach == 1 {
            continue;
        }
        if !matches!(geometry.pads, Pads::Explicit(_)) {
            let covered = size.div_ceil(stride).saturating_sub(1) * stride + reach;
            share(
                geometry.pads,
                &mut window,
                axis,
                covered.saturating_sub(size),
            );
        }
        let padded = size + window.before[axis] + window.after[axis];
        let rounds_up = geometry.ceil || may_be_larger && padded < reach;
        let room = padded + if rounds_up { stride - 1 } else { 0 };
        let allowance = if may_be_larger { stride } else { 0 };
        ensure!(
            size > 0 && room + allowance >= reach,
            ShapeMismatch,
            "a window of {kernel:?} does not fit in {input:?}."
        );
        if room >= reach {
            let last = (room - reach) / stride;
            let starts_in_padding = geometry.ceil && last * stride >= size + window.before[axis];
            window.output[axis] = last + usize::from(!starts_in_padding);
        }
    }
    Ok(window)
}

impl Sliding for Geometry {
    fn spec(&self) -> FilterSpec {
        FilterSpec {
            groups: self.groups,
            strides: self.strides,
            dilations: self.dilations,
        }
    }

    fn lift(&self, dims: &[usize]) -> Result<[usize; 4]> {
        match (dims, self.spatial_rank) {
            (&[first, second, width], 1) => Ok([first, second, 1, width]),
            (&[first, second, height, width], 2) => Ok([first, second, height, width]),
            _ => bail!(
                ShapeMismatch,
                "a tensor of rank {} is expected, not {dims:?}.",
                self.spatial_rank + 2
            ),
        }
    }

    fn output_dims(&self, batch: usize, channels: usize, window: &Window) -> Vec<usize> {
        [&[batch, channels], &window.output[2 - self.spatial_rank..]].concat()
    }

    fn window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
        slide(self, input, kernel, false)
    }

    fn pool_window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
        slide(self, input, kernel, true)
    }

    fn transposed_window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
        let mut window = start(self, kernel);
        for axis in 0..2 {
            let reach = (kernel[axis] - 1) * self.dilations[axis] + 1;
            let spread = element_count(&[input[axis].max(1) - 1, self.strides[axis]])?;
            let whole = spread + reach + self.output_padding[axis];
            let same = (!matches!(self.pads, Pads::Explicit(_)))
                .then(|| whole.min(spread + self.strides[axis]));
            window.output[axis] = match self.output_shape.map(|shape| shape[axis]).or(same) {
                Some(size) => {
                    share(self.pads, &mut window, axis, whole.saturating_sub(size));
                    size
                }
                None => whole.saturating_sub(window.before[axis] + window.after[axis]),
            };
            ensure!(
                input[axis].min(window.output[axis]) > 0,
                ShapeMismatch,
                "an input of {input:?} gives no output."
            );
        }
        Ok(window)
    }
}
