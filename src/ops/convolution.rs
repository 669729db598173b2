//! Convolutions and pools. Backends have them in two dimensions.

use super::*;
use crate::backend::{Epilogue, Remap, Window};

fn lifted(cx: &Context<'_>, x: &Value, geometry: &Geometry) -> Result<View> {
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

/// The rules that all products with a packed filter share.
pub(super) fn by_filter(
    cx: &Context<'_>,
    (x, weights): (&Value, &Value),
    tail: Tail<'_>,
    (geometry, transposed): (&Geometry, bool),
    kernel: &dyn Fn(&View, &Window, &Epilogue) -> Result<View>,
) -> Result<Value> {
    let [batch, channels, height, width] = geometry.lift(x.dims())?;
    let [all, per_group, rows, columns] = *weights.dims() else {
        unreachable!("a packed filter has a height")
    };
    let (inputs, outputs, window) = match transposed {
        true => (
            all,
            per_group * geometry.groups,
            geometry.transposed_window([height, width], [rows, columns])?,
        ),
        false => (
            per_group * geometry.groups,
            all,
            geometry.window([height, width], [rows, columns])?,
        ),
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

impl Run for call::Conv {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Conv {
            x,
            weights,
            bias,
            operands,
        } = inputs;
        let tail = Tail {
            bias,
            operands,
            program: &self.program,
        };
        by_filter(
            cx,
            (&x, &weights),
            tail,
            (&self.geometry, false),
            &|x, window, epilogue| call!(cx.engine, conv(x, weights.packed()?, window, epilogue)),
        )
    }
}

impl Run for call::ConvTranspose {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ConvTranspose {
            x,
            weights,
            bias,
            operands,
        } = inputs;
        let tail = Tail {
            bias,
            operands,
            program: &self.program,
        };
        by_filter(
            cx,
            (&x, &weights),
            tail,
            (&self.geometry, true),
            &|x, window, epilogue| {
                call!(
                    cx.engine,
                    conv_transpose(x, weights.packed()?, window, epilogue)
                )
            },
        )
    }
}

impl Run for call::UnfoldDepth {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::UnfoldDepth { x, taps } = inputs;
        let Self {
            transposed,
            ref geometry,
        } = *self;
        let [batch, channels, depth, height, width] = *x.dims() else {
            bail!(
                ShapeMismatch,
                "a tensor of rank 5 is expected, not {:?}.",
                x.dims()
            )
        };
        let taps = taps.int()? as usize;
        ensure!(taps > 0, ShapeMismatch, "its filter holds no elements.");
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

impl Run for call::Pool {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Pool { x } = inputs;
        let Self {
            pooling,
            kernel,
            ref geometry,
        } = *self;
        let [batch, channels, height, width] = geometry.lift(x.dims())?;
        let window = geometry.window([height, width], kernel)?;
        let dims = geometry.output_dims(batch, channels, &window);
        if element_count(&dims)? == 0 {
            return Ok(Value::empty(x.dtype(), &dims));
        }
        let pooled = call!(
            cx.engine,
            pool(&lifted(cx, &x, geometry)?, pooling, &window)
        )?;
        reshaped(cx, &Value::from_view(x.dtype(), pooled), &dims)
    }
}
