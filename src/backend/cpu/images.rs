//! Kernels on `[batch, channels, height, width]` that have a form for either order in memory.

use onnx_kiln_kernels::conv::Filter;
use onnx_kiln_kernels::{self as kernels, Points, suits_planes};

use super::adapt::{CHANNELS_LAST, Held, finish, strided, view, view_in_order};
use super::order::around;
use crate::Result;
use crate::backend::{Epilogue, Norm, Pooling, View, Window};

const CHANNELS_FIRST: [usize; 4] = [0, 1, 2, 3];

/// With fewer, a pixel does not fill the vectors.
const MANY_CHANNELS: usize = 8;

fn result_dims(x: &View, channels: usize, window: &Window) -> [usize; 4] {
    [x.dims()[0], channels, window.output[0], window.output[1]]
}

pub fn conv(x: &View, filter: &Filter, window: &Window, epilogue: &Epilogue) -> Result<View> {
    let (dims, x) = (result_dims(x, filter.outputs(), window), strided(x));
    if filter.prefers_planes(&x, window) {
        return finish(epilogue, &dims, &CHANNELS_FIRST, &|epilogue| {
            filter.conv_planes(&x, window, epilogue)
        });
    }
    finish(epilogue, &dims, &CHANNELS_LAST, &|epilogue| {
        filter.conv(&x.permute(&CHANNELS_LAST), window, epilogue)
    })
}

pub fn pool(x: &View, pooling: Pooling, window: &Window) -> Result<View> {
    let (dims, mut held) = (result_dims(x, x.dims()[1], window), Held::new(x));
    let (image, order) = match suits_planes(&strided(x)) {
        true => (held.planes()?, CHANNELS_FIRST),
        false => (held.image()?, CHANNELS_LAST),
    };
    let pooled = kernels::pool(image, pooling, window)?;
    Ok(view_in_order(pooled, &dims, &order))
}

pub fn sample(x: &View, rows: &View, columns: &View) -> Result<View> {
    let dims @ [_, channels, _] = [x.dims()[0], x.dims()[1], rows.dims()[1]];
    let stays_in_planes = channels < MANY_CHANNELS || x.layout.is_contiguous();
    let [mut x, mut rows, mut columns] = [x, rows, columns].map(Held::new);
    let points = Points {
        rows: rows.row_major()?,
        columns: columns.row_major()?,
    };
    Ok(match stays_in_planes {
        true => view(points.sample_planes(x.planes()?, channels)?, &dims),
        false => view_in_order(points.sample(x.image()?)?, &dims, &[0, 2, 1]),
    })
}

/// Normalises each channel of a channels-last tensor where it lies, if that is what `norm` comes to.
pub fn normalize_across_pixels(x: &View, norm: &Norm) -> Result<Option<View>> {
    if !norm.centered || norm.scale.is_some() || norm.bias.is_some() {
        return Ok(None);
    }
    let order = x.layout.order();
    let split @ [.., channels] = around(x.dims(), &order, order.len() - 1);
    if channels < MANY_CHANNELS {
        return Ok(None);
    }
    let mut held = Held::new(x);
    let result = kernels::standardize_columns(held.in_order(&order)?, split, norm.epsilon)?;
    Ok(Some(view_in_order(result, x.dims(), &order)))
}
