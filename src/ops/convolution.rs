//! Convolutions. Backends have them in two dimensions.

use super::*;
use crate::backend::{Epilogue, Remap, Window};

pub(super) fn lifted(cx: &Context<'_>, x: &Value, geometry: &Geometry) -> Result<View> {
    cx.view(&reshaped(cx, x, &geometry.lift(x.dims())?)?)
}

pub(super) fn check_filter(weights: &Value, geometry: &Geometry) -> Result<[usize; 4]> {
    let fits = !weights.is_empty() && geometry.lift(weights.dims())?[0] % geometry.groups == 0;
    ensure!(
        fits,
        ShapeMismatch,
        "{:?} is not the shape of a filter with {} groups.",
        weights.dims(),
        geometry.groups
    );
    geometry.lift(weights.dims())
}

impl Run for call::PackFilter {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackFilter { weights } = inputs;
        let Self {
            precision,
            ref geometry,
        } = *self;
        let dims = check_filter(&weights, geometry)?;
        let packed = call!(
            cx.engine,
            pack_filter(lifted(cx, &weights, geometry)?, geometry.spec(), precision)
        )?;
        Ok(Value::from_packed(&dims, packed))
    }
}

impl Run for call::PackTransposedFilter {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackTransposedFilter { weights } = inputs;
        let Self {
            precision,
            ref geometry,
        } = *self;
        let dims = check_filter(&weights, geometry)?;
        let packed = call!(
            cx.engine,
            pack_transposed_filter(lifted(cx, &weights, geometry)?, geometry.spec(), precision)
        )?;
        Ok(Value::from_packed(&dims, packed))
    }
}

/// A product with a packed filter.
pub(super) struct Filtering<'a> {
    pub x: &'a Value,
    pub weights: &'a Value,
    pub geometry: &'a Geometry,
    pub transposed: bool,
}

type Kernel<'a> = &'a dyn Fn(&View, &Window, &Epilogue) -> Result<View>;

impl Filtering<'_> {
    /// Applies the rules that all such products share.
    pub fn run(&self, cx: &Context<'_>, tail: Tail<'_>, kernel: Kernel<'_>) -> Result<Value> {
        let Self { x, geometry, .. } = *self;
        let [batch, channels, height, width] = geometry.lift(x.dims())?;
        let [all, per_group, rows, columns] = *self.weights.dims() else {
            unreachable!("a packed filter has a height")
        };
        let of_all_groups = per_group * geometry.groups;
        let (inputs, outputs, window) = if self.transposed {
            let window = geometry.transposed_window([height, width], [rows, columns])?;
            (all, of_all_groups, window)
        } else {
            let window = geometry.window([height, width], [rows, columns])?;
            (of_all_groups, all, window)
        };
        ensure!(
            channels == inputs,
            ShapeMismatch,
            "the filter takes {inputs} channels, but its input is {:?}.",
            x.dims()
        );
        let dims = geometry.output_dims(batch, outputs, &window);
        element_count(&dims)?;
        tail.after(cx, (&dims, 1, dims.len() == 3), &|epilogue| {
            kernel(&lifted(cx, x, geometry)?, &window, epilogue)
        })
    }
}

impl Run for call::Conv {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        let filtering = Filtering {
            x: &inputs.x,
            weights: &inputs.weights,
            geometry: &self.geometry,
            transposed: false,
        };
        filtering.run(cx, tail, &|x, window, epilogue| {
            call!(
                cx.engine,
                conv(x, inputs.weights.packed()?, window, epilogue)
            )
        })
    }
}

impl Run for call::ConvTranspose {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        let filtering = Filtering {
            x: &inputs.x,
            weights: &inputs.weights,
            geometry: &self.geometry,
            transposed: true,
        };
        filtering.run(cx, tail, &|x, window, epilogue| {
            call!(
                cx.engine,
                conv_transpose(x, inputs.weights.packed()?, window, epilogue)
            )
        })
    }
}

/// The dimensions of a 3-D convolution's input, and its filter's depth.
fn volume_and_taps(x: &Value, taps: &Value) -> Result<([usize; 5], usize)> {
    let Ok(dims) = x.dims().try_into() else {
        bail!(
            ShapeMismatch,
            "a tensor of rank 5 is expected, not {:?}.",
            x.dims()
        )
    };
    let taps = taps.int()? as usize;
    ensure!(taps > 0, ShapeMismatch, "its filter holds no elements.");
    Ok((dims, taps))
}

impl Run for call::OverlapDepth {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::OverlapDepth { x, taps } = inputs;
        let ([batch, channels, depth, height, width], taps) = volume_and_taps(&x, &taps)?;
        let window = self.geometry.window([1, depth], [1, taps])?;
        let (stride, before, outputs) = (window.strides[1], window.before[1], window.output[1]);
        let dims = [batch, outputs, taps * channels, height, width];
        if element_count(&[batch, outputs, taps, channels, height, width])? == 0 {
            return Ok(Value::empty(x.dtype(), &dims));
        }

        let reach = (outputs - 1) * stride + taps;
        let slice = |at: usize| {
            let inside = at.checked_sub(before).filter(|&at| at < depth);
            inside.map_or(Remap::FILL, |at| at as u32)
        };
        let padded = match before == 0 && reach == depth {
            true => x,
            false => select(cx, &x, 2, (0..reach).map(slice).collect())?,
        };
        // With the depth just outside the channels, all that one pixel has under the filter is a run.
        let columns = permuted(&padded, &[0, 3, 4, 2, 1]);
        let columns = reshaped(cx, &columns, &[batch, height, width, reach * channels])?;
        let mut runs = columns.layout().slice(3, 0, taps * channels, 1);
        let between_runs = runs.strides[3].wrapping_mul((stride * channels) as isize);
        runs.dims.push(outputs);
        runs.strides.push(between_runs);
        let images = columns.with_layout(runs.permute(&[0, 4, 3, 1, 2]));
        if batch == 1 {
            return Ok(images);
        }
        // The depths of several volumes are not evenly spaced. Their copy should leave the channels last.
        let pixels = permuted(&images, &[0, 1, 3, 4, 2]);
        let pixels = reshaped(cx, &pixels, &[pixels.len()])?;
        let pixels = reshaped(cx, &pixels, &[batch, outputs, height, width, dims[2]])?;
        Ok(permuted(&pixels, &[0, 1, 4, 2, 3]))
    }
}

impl Run for call::UnfoldDepth {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::UnfoldDepth { x, taps } = inputs;
        let Self {
            transposed,
            ref geometry,
        } = *self;
        let ([batch, channels, depth, height, width], taps) = volume_and_taps(&x, &taps)?;
        let window = match transposed {
            true => geometry.transposed_window([1, depth], [1, taps])?,
            false => geometry.window([1, depth], [1, taps])?,
        };
        let Window {
            strides: [_, stride],
            dilations: [_, dilation],
            before: [_, before],
            output: [_, outputs],
            ..
        } = window;
        element_count(&[batch, outputs, channels, taps, height, width])?;

        let source = |output: usize, tap: usize| match transposed {
            true => (output + before)
                .checked_sub(tap * dilation)
                .filter(|at| at % stride == 0)
                .map(|at| at / stride),
            false => (output * stride + tap * dilation).checked_sub(before),
        };
        let slice = |at: usize| {
            source(at / taps, at % taps)
                .filter(|&at| at < depth)
                .map_or(Remap::FILL, |at| at as u32)
        };
        let slices = select(cx, &x, 2, (0..outputs * taps).map(slice).collect())?;
        let slices = reshaped(
            cx,
            &slices,
            &[batch, channels, outputs, taps, height, width],
        )?;
        // Where this copies, it should leave the channels last, as convolutions want them.
        let pixels = permuted(&slices, &[0, 2, 4, 5, 1, 3]);
        let pixels = reshaped(
            cx,
            &pixels,
            &[batch, outputs, height, width, channels * taps],
        )?;
        Ok(permuted(&pixels, &[0, 1, 4, 2, 3]))
    }
}
