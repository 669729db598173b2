//! 8-bit products. Activations are quantised into words of four bytes, which the float kernels' addressing then walks
//! as if each were one element.

use super::conv::{self, CHANNELS_LAST, Filter};
use super::kernel::{Kernel, wgsl};
use super::weights::{BYTE_ROWS, Format, Matrix, Shape};
use super::{Gpu, four, product, rows};
use crate::backend::{Epilogue, Quantization, QuantizedWeights, View, Window};
use crate::{Layout, Result, memory};

/// The scale, the zero point, and padding that keeps the rest aligned.
const HEADER: usize = 4;

/// `positions` has the axes `[groups, columns, taps, inputs]`, and says where each weight lies.
fn pack(gpu: &Gpu, weights: QuantizedWeights, positions: &Layout) -> Result<Matrix> {
    let [groups, columns, taps, inputs] = four(&positions.dims);
    let shape = Shape::new(groups, taps, inputs.div_ceil(4), columns);
    let per_group = (shape.depth + BYTE_ROWS) * shape.width;
    let mut words = memory::zeroed::<u32>(groups * per_group)?;
    let mut values = positions
        .positions()
        .map(|position| weights.values[position]);
    for output in 0..groups * columns {
        let column = &mut words[output / columns * per_group + output % columns..];
        let mut sum = 0_i32;
        for tap in 0..taps {
            for (input, value) in values.by_ref().take(inputs).enumerate() {
                let row = tap * (shape.depth / taps) + input / 4;
                column[row * shape.width] |= u32::from(value as u8) << (input % 4 * 8);
                sum = sum.wrapping_add(value.into());
            }
        }
        let footer = [
            weights.scales[output].to_bits(),
            weights.zero_points[output] as u32,
            sum as u32,
        ];
        for (row, word) in footer.into_iter().enumerate() {
            column[(shape.depth + row) * shape.width] = word;
        }
    }
    let format = Format::Bytes {
        asymmetric: weights.zero_points.iter().any(|&zero| zero != 0),
    };
    Ok(Matrix {
        buffer: gpu.send_weights(&words)?,
        format,
        shape,
        columns,
    })
}

pub fn pack_matrix(gpu: &Gpu, weights: QuantizedWeights) -> Result<Matrix> {
    pack(
        gpu,
        weights,
        &Layout::in_order(&[1, weights.dims[1], 1, weights.dims[0]], &[0, 2, 3, 1]),
    )
}

pub fn pack_filter(gpu: &Gpu, weights: QuantizedWeights, groups: usize) -> Result<Filter> {
    let [outputs, inputs, height, width] = four(weights.dims);
    if !conv::is_narrow(groups, inputs, outputs) {
        let positions = Layout::in_order(
            &[groups, outputs / groups, height * width, inputs],
            &[0, 1, 3, 2],
        );
        return Ok(Filter::Tiled(pack(gpu, weights, &positions)?));
    }
    let mut words = memory::zeroed::<u32>(2 * outputs + weights.values.len().div_ceil(4))?;
    for (pair, (scale, &zero)) in words
        .chunks_mut(2)
        .zip(weights.scales.iter().zip(weights.zero_points))
    {
        pair.copy_from_slice(&[scale.to_bits(), zero as u32]);
    }
    let bytes: &mut [i8] = bytemuck::cast_slice_mut(&mut words[2 * outputs..]);
    for (byte, position) in bytes.iter_mut().zip(
        Layout::contiguous(weights.dims)
            .permute(&[2, 3, 1, 0])
            .positions(),
    ) {
        *byte = weights.values[position];
    }
    let buffer = gpu.send_weights(&words)?;
    Ok(Filter::Direct {
        buffer,
        arithmetic: wgsl!("direct_integers"),
        groups,
        inputs,
        outputs,
    })
}

/// Turns `x`'s last axis into words. Each of its `runs` equal parts is padded to four words.
fn quantize(gpu: &Gpu, x: &View, how: Quantization, runs: usize) -> Result<View> {
    let (range, scale, zero) = match how {
        Quantization::Dynamic => (Some(rows::range(gpu, x)?), 0.0, 0),
        Quantization::Static { scale, zero_point } => (None, scale, zero_point),
    };
    let (mut dims, last) = (x.dims().to_vec(), x.layout.rank() - 1);
    let length = dims[last] / runs;
    let words = length.div_ceil(4).next_multiple_of(4);
    dims[last] = runs * words;
    let layout = Layout {
        offset: HEADER,
        ..Layout::contiguous(&dims)
    };
    let buffer = gpu.stream().scratch(HEADER + layout.len())?;
    let kernel = Kernel::new(wgsl!("quantize"), "u32")
        .source(wgsl!("math"))
        .constant("DYNAMIC", range.is_some().into())
        .view("x", &x.buffer, &x.layout)
        .optional("range", range.as_ref(), "0.0")
        .float("scale", scale)
        .float("zero", zero.into())
        .int("length", length)
        .int("words", words);
    gpu.each(kernel, &buffer, layout.len())?;
    Ok(View { buffer, layout })
}

pub fn linear(
    gpu: &Gpu,
    x: &View,
    how: Quantization,
    matrix: &Matrix,
    epilogue: &Epilogue,
) -> Result<View> {
    product::linear(gpu, &quantize(gpu, x, how, 1)?, matrix, epilogue)
}

pub fn conv(
    gpu: &Gpu,
    x: &View,
    how: Quantization,
    filter: &Filter,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    let runs = match filter {
        Filter::Tiled(matrix) => matrix.shape.groups,
        Filter::Direct { .. } => 1,
    };
    let words = quantize(
        gpu,
        &x.with_layout(x.layout.permute(&CHANNELS_LAST)),
        how,
        runs,
    )?;
    conv::conv(
        gpu,
        &words.with_layout(words.layout.permute(&[0, 3, 1, 2])),
        filter,
        window,
        epilogue,
    )
}
