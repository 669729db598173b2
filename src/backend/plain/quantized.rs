//! Quantised products. The weights stay small, and are widened for each run. Sums of 8-bit products are exact in
//! float64.

use std::sync::Arc;

use burn_tensor::{DType, FloatDType, Tensor, TensorData};
use onnx_kiln_plan::Blocks;

use super::{Plain, convolve, finish_image, finish_rows, image, matrix, unpack, upload};
use crate::Result;
use crate::backend::{
    BlockWeights, CodeLayout, CodedWeights, Epilogue, Packed, Quantization, QuantizedWeights, View,
    Window,
};

struct Bytes {
    values: Vec<i8>,
    dims: Vec<usize>,
    scales: Vec<f32>,
    zero_points: Vec<i8>,
}

impl Bytes {
    /// The values less their zero points, which lie along `axis`.
    fn centered<const D: usize>(&self, backend: &Plain, axis: usize) -> Tensor<D> {
        let inner: usize = self.dims[axis + 1..].iter().product();
        let zero_point = |at: usize| f64::from(self.zero_points[at / inner % self.dims[axis]]);
        let values = self
            .values
            .iter()
            .enumerate()
            .map(|(at, &value)| f64::from(value) - zero_point(at))
            .collect();
        Tensor::from_data(
            TensorData::new::<f64, _>(values, self.dims.clone()),
            (backend.device(), DType::F64),
        )
    }

    fn scales(&self, backend: &Plain, activation_scale: f32) -> Tensor<1> {
        upload(
            backend,
            self.scales
                .iter()
                .map(|scale| scale * activation_scale)
                .collect(),
        )
    }
}

pub fn pack_quantized(weights: QuantizedWeights<'_>) -> Packed {
    let QuantizedWeights {
        values,
        dims,
        scales,
        zero_points,
    } = weights;
    Arc::new(Bytes {
        values: values.into(),
        dims: dims.into(),
        scales: scales.into(),
        zero_points: zero_points.into(),
    })
}

/// The quantised values less their zero point, and their scale.
fn quantize<const D: usize>(x: Tensor<D>, how: Quantization) -> (Tensor<D>, f32) {
    let (scale, zero_point) = match how {
        Quantization::Static { scale, zero_point } => (scale, f32::from(zero_point)),
        // No scale fits such values, and every product with this one says so.
        Quantization::Dynamic if !x.clone().is_finite().all().into_scalar::<bool>() => {
            (f32::NAN, 0.0)
        }
        Quantization::Dynamic => {
            let (low, high) = (
                x.clone().min().into_scalar::<f32>().min(0.0),
                x.clone().max().into_scalar::<f32>(),
            );
            let scale = if high.max(0.0) == low {
                1.0
            } else {
                (high.max(0.0) - low) / 255.0
            };
            (scale, (-low / scale).clamp(0.0, 255.0).round_ties_even())
        }
    };
    let steps = (x / scale).round();
    let steps = steps.clone().mask_fill(steps.is_nan(), -zero_point);
    (
        steps
            .clamp(-zero_point, 255.0 - zero_point)
            .cast(FloatDType::F64),
        scale,
    )
}

pub fn quantized_linear(
    backend: &Plain,
    x: &View,
    how: Quantization,
    weights: &Packed,
    epilogue: &Epilogue,
) -> Result<View> {
    let weights: &Bytes = unpack(weights);
    let (rows, scale) = quantize(matrix(backend, x), how);
    let sums = rows
        .matmul(weights.centered(backend, 1))
        .cast(FloatDType::F32);
    finish_rows(
        backend,
        sums * weights.scales(backend, scale).unsqueeze(),
        x,
        epilogue,
    )
}

pub fn quantized_conv(
    backend: &Plain,
    x: &View,
    how: Quantization,
    weights: &Packed,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    let weights: &Bytes = unpack(weights);
    let (x, scale) = quantize(image(backend, x), how);
    let sums = convolve(x, weights.centered(backend, 0), window).cast(FloatDType::F32);
    finish_image(
        backend,
        sums * weights.scales(backend, scale).reshape([1, -1, 1, 1]),
        epilogue,
    )
}

/// Multiplies by a matrix whose weights are given by row and column.
fn widened_linear(
    backend: &Plain,
    x: &View,
    [depth, columns]: [usize; 2],
    weight: impl Fn(usize, usize) -> f32,
    epilogue: &Epilogue,
) -> Result<View> {
    let mut weights = crate::memory::zeroed(depth * columns)?;
    for (at, to) in weights.iter_mut().enumerate() {
        *to = weight(at / columns, at % columns);
    }
    let widened = upload(backend, weights).reshape([depth, columns]);
    finish_rows(backend, matrix(backend, x).matmul(widened), x, epilogue)
}

struct BlockMatrix {
    blocks: Blocks,
    values: Vec<u8>,
    scales: Vec<f32>,
    zero_points: Vec<f32>,
}

pub fn pack_blocks(weights: BlockWeights<'_>) -> Packed {
    Arc::new(BlockMatrix {
        blocks: weights.blocks,
        values: weights.values.into(),
        scales: weights.scales.into(),
        zero_points: weights.zero_points.into(),
    })
}

pub fn block_linear(
    backend: &Plain,
    x: &View,
    weights: &Packed,
    epilogue: &Epilogue,
) -> Result<View> {
    let BlockMatrix {
        blocks,
        values,
        scales,
        zero_points,
    } = unpack(weights);
    let Blocks {
        depth,
        columns,
        bits,
        block,
        ..
    } = *blocks;
    let per_byte = 8 / bits;
    let weight = |row: usize, column: usize| {
        let position = column * depth.next_multiple_of(block) + row;
        let value =
            (values[position / per_byte] >> (position % per_byte * bits)) & (u8::MAX >> (8 - bits));
        (f32::from(value) - zero_points[position / block]) * scales[position / block]
    };
    widened_linear(backend, x, [depth, columns], weight, epilogue)
}

struct CodedMatrix {
    layout: CodeLayout,
    levels: &'static [f32; 16],
    codes: Vec<u8>,
    scales: Vec<f32>,
}

pub fn pack_codes(weights: CodedWeights<'_>) -> Packed {
    Arc::new(CodedMatrix {
        layout: weights.layout,
        levels: weights.levels,
        codes: weights.codes.into(),
        scales: weights.scales.into(),
    })
}

pub fn coded_linear(
    backend: &Plain,
    x: &View,
    weights: &Packed,
    epilogue: &Epilogue,
) -> Result<View> {
    let &CodedMatrix {
        layout,
        levels,
        ref codes,
        ref scales,
    } = unpack(weights);
    let weights = CodedWeights {
        layout,
        levels,
        codes,
        scales,
    };
    let weight = |row: usize, column: usize| {
        let level = levels[usize::from(weights.code(row, column))];
        level * scales[layout.position(row, column) / layout.block]
    };
    widened_linear(backend, x, [layout.depth, layout.columns], weight, epilogue)
}
