//! Kernels that slide a window over an image.

use std::sync::Arc;

use burn_tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn_tensor::{Tensor, module};
use onnx_kiln_plan::program::Binary;

use super::{Plain, binary, copy, dense, dims_of, finish, into_view, remap, unpack, upload};
use crate::Result;
use crate::backend::{Epilogue, FilterSpec, Packed, Pooling, Remap, View, Window};

pub(super) fn image(backend: &Plain, x: &View) -> Tensor<4> {
    dense(backend, x, dims_of(x))
}

fn image_view(tensor: Tensor<4>) -> View {
    let dims = tensor.dims();
    into_view(tensor, &dims)
}

/// Picks `count[axis]` positions of both spatial axes, with `fill` wherever `position` lies outside the image.
fn pick(
    backend: &Plain,
    x: &View,
    count: [usize; 2],
    fill: f32,
    position: impl Fn(usize, usize) -> Option<usize>,
) -> Result<View> {
    let along = |axis: usize| {
        let inside = |at| position(axis, at).filter(|&index| index < x.dims()[2 + axis]);
        Remap(Some(
            (0..count[axis])
                .map(|at| inside(at).map_or(Remap::FILL, |index| index as u32))
                .collect(),
        ))
    };
    remap(
        backend,
        x,
        &[Remap(None), Remap(None), along(0), along(1)],
        fill,
    )
}

pub(super) fn convolve(x: Tensor<4>, weights: Tensor<4>, window: &Window) -> Tensor<4> {
    let groups = x.dims()[1] / weights.dims()[1];
    let padding = [0, 1].map(|axis| (window.before[axis], window.after[axis]));
    module::conv2d(
        x,
        weights,
        None,
        ConvOptions::new_with_padding(window.strides, padding, window.dilations, groups),
    )
}

/// Applies an epilogue to the sums of a convolution.
pub(super) fn finish_image(backend: &Plain, sums: Tensor<4>, epilogue: &Epilogue) -> Result<View> {
    finish(backend, image_view(sums), 1, epilogue)
}

pub fn conv(
    backend: &Plain,
    x: &View,
    weights: &Packed,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    finish_image(
        backend,
        convolve(image(backend, x), image(backend, unpack(weights)), window),
        epilogue,
    )
}

pub fn pack_transposed_filter(backend: &Plain, weights: &View, spec: FilterSpec) -> Result<Packed> {
    Ok(Arc::new((copy(backend, weights), spec.groups)))
}

pub fn conv_transpose(
    backend: &Plain,
    x: &View,
    weights: &Packed,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    let (weights, groups) = unpack::<(View, usize)>(weights);
    let options =
        ConvTransposeOptions::new(window.strides, [0, 0], [0, 0], window.dilations, *groups);
    let whole = image_view(module::conv_transpose2d(
        image(backend, x),
        image(backend, weights),
        None,
        options,
    ));
    let cut = pick(backend, &whole, window.output, 0.0, |axis, at| {
        Some(at + window.before[axis])
    })?;
    finish(backend, cut, 1, epilogue)
}

pub fn pool(backend: &Plain, x: &View, pooling: Pooling, window: &Window) -> Result<View> {
    let reach = |axis: usize, at: usize, tap: usize| {
        at * window.strides[axis] + tap * window.dilations[axis]
    };
    let (op, fill) = if pooling == Pooling::Max {
        (Binary::Max, f32::NEG_INFINITY)
    } else {
        (Binary::Add, 0.0)
    };
    let mut pooled = Tensor::full(
        [x.dims()[0], x.dims()[1], window.output[0], window.output[1]],
        fill,
        backend.device(),
    );
    for tap in 0..window.kernel[0] * window.kernel[1] {
        let tap = [tap / window.kernel[1], tap % window.kernel[1]];
        let position = |axis, at| reach(axis, at, tap[axis]).checked_sub(window.before[axis]);
        pooled = binary(
            op,
            pooled,
            image(backend, &pick(backend, x, window.output, fill, position)?),
        );
    }
    if let Pooling::Average { count_padding } = pooling {
        let counts = |axis: usize| {
            let (start, end) = (
                window.before[axis],
                window.before[axis] + x.dims()[2 + axis],
            );
            let counted = if count_padding {
                0..end + window.after[axis]
            } else {
                start..end
            };
            let count = |at| {
                (0..window.kernel[axis])
                    .filter(|&tap| counted.contains(&reach(axis, at, tap)))
                    .count()
            };
            upload(
                backend,
                (0..window.output[axis])
                    .map(|at| count(at) as f32)
                    .collect(),
            )
        };
        pooled = pooled / (counts(0).reshape([1, 1, -1, 1]) * counts(1).reshape([1, 1, 1, -1]));
    }
    Ok(image_view(pooled))
}
