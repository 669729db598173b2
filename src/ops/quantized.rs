//! Products with quantised weights. Weights, scales and zero points are on the host.

use onnx_kiln_plan::Blocks;

use super::*;
use crate::backend::{BlockWeights, Packed, Quantization, QuantizedWeights};

/// Scales or zero points, for the whole tensor or for each of `count`. An absent one is `default`.
fn spread(cx: &Context<'_>, x: &Value, count: usize, default: f64) -> Result<Vec<f32>> {
    let x = x.present().map_or_else(
        || filled(Dtype::F32, &[], default),
        |x| reshaped(cx, x, &[x.len()]),
    )?;
    Ok(broadcast(&x, &[count])?
        .floats()
        .map(|value| value as f32)
        .collect())
}

fn pack_bytes(
    cx: &Context<'_>,
    [weights, scales, zero_points]: [&Value; 3],
    (dims, axis): (&[usize], usize),
    pack: &dyn Fn(QuantizedWeights<'_>) -> Result<Packed>,
) -> Result<Value> {
    let shift = if weights.dtype() == Dtype::U8 { 128 } else { 0 };
    let mut values = weights.to_bytes()?;
    values.iter_mut().for_each(|value| *value ^= shift);
    let zero_points = spread(cx, zero_points, dims[axis], 0.0)?;
    let zero_points: Vec<i8> = zero_points
        .into_iter()
        .map(|point| (point - f32::from(shift)) as i8)
        .collect();
    let (values, scales) = (
        bytemuck::cast_slice(&values),
        &spread(cx, scales, dims[axis], 1.0)?,
    );
    Ok(Value::from_packed(
        dims,
        pack(QuantizedWeights {
            values,
            dims,
            scales,
            zero_points: &zero_points,
        })?,
    ))
}

impl Run for call::PackQuantizedMatrix {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackQuantizedMatrix {
            weights,
            scales,
            zero_points,
        } = inputs;
        pack_bytes(
            cx,
            [&weights, &scales, &zero_points],
            (weights.dims(), 1),
            &|weights| call!(cx.engine, pack_quantized_matrix(weights)),
        )
    }
}

impl Run for call::PackQuantizedFilter {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackQuantizedFilter {
            weights,
            scales,
            zero_points,
        } = inputs;
        let geometry = &self.geometry;
        pack_bytes(
            cx,
            [&weights, &scales, &zero_points],
            (&check_filter(&weights, geometry)?, 0),
            &|weights| call!(cx.engine, pack_quantized_filter(weights, geometry.spec())),
        )
    }
}

/// Without a scale, activations are quantised by their own range.
fn quantization(scale: &Value, zero_point: &Value) -> Result<Quantization> {
    let Some(scale) = scale.present() else {
        return Ok(Quantization::Dynamic);
    };
    let shift = if zero_point.dtype() == Dtype::I8 {
        128.0
    } else {
        0.0
    };
    let zero_point = (zero_point.present().map_or(Ok(0.0), Value::scalar)? + shift) as u8;
    Ok(Quantization::Static {
        scale: scale.scalar()? as f32,
        zero_point,
    })
}

impl Run for call::QuantizedLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        let how = quantization(&inputs.scale, &inputs.zero_point)?;
        by_matrix(cx, &inputs.x, &inputs.weights, tail, &|x, epilogue| {
            call!(
                cx.engine,
                quantized_linear(x, how, inputs.weights.packed()?, epilogue)
            )
        })
    }
}

impl Run for call::QuantizedConv {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        let how = quantization(&inputs.scale, &inputs.zero_point)?;
        let filtering = Filtering {
            x: &inputs.x,
            weights: &inputs.weights,
            geometry: &self.geometry,
            transposed: false,
        };
        filtering.run(cx, tail, &|x, window, epilogue| {
            call!(
                cx.engine,
                quantized_conv(x, how, inputs.weights.packed()?, window, epilogue)
            )
        })
    }
}

fn pack_blocks(
    cx: &Context<'_>,
    blocks: Blocks,
    values: &[u8],
    scales: &[f32],
    zero_points: &[f32],
) -> Result<Value> {
    let Blocks {
        depth,
        columns,
        bits,
        block,
    } = blocks;
    let count = columns * blocks.per_column();
    let fits = [
        values.len() / (block * bits / 8),
        scales.len(),
        zero_points.len(),
    ] == [count; 3];
    ensure!(
        fits,
        ShapeMismatch,
        "the weights, scales or zero points do not make {count} blocks of {block}."
    );
    let weights = BlockWeights {
        depth,
        columns,
        bits,
        block,
        values,
        scales,
        zero_points,
    };
    Ok(Value::from_packed(
        &[depth, columns],
        call!(cx.engine, pack_block_matrix(weights))?,
    ))
}

impl Run for call::PackNBits {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackNBits {
            weights,
            scales,
            zero_points,
        } = inputs;
        let Self { blocks } = *self;
        let (per_column, count) = (blocks.per_column(), blocks.columns * blocks.per_column());
        let zero_points = if zero_points.dtype() == Dtype::U8 && blocks.bits == 4 {
            let nibbles: Vec<u8> = zero_points
                .to_bytes()?
                .into_iter()
                .flat_map(|byte| [byte & 15, byte >> 4])
                .collect();
            let columns = nibbles.chunks(per_column.next_multiple_of(2));
            columns
                .flat_map(|column| column.iter().take(per_column))
                .map(|&point| point.into())
                .collect()
        } else {
            spread(cx, &zero_points, count, f64::from(1 << (blocks.bits - 1)))?
        };
        pack_blocks(
            cx,
            blocks,
            &weights.to_bytes()?,
            &spread(cx, &scales, count, 1.0)?,
            &zero_points,
        )
    }
}

impl Run for call::PackDequantized {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackDequantized {
            weights,
            scales,
            zero_points,
        } = inputs;
        let Self { blocks } = *self;
        let Blocks {
            depth,
            columns,
            bits,
            block,
        } = blocks;
        let shift = if weights.dtype() == Dtype::I8 {
            1_u8 << (bits - 1)
        } else {
            0
        };
        let mut values: Vec<u8> =
            crate::memory::zeroed(columns * blocks.per_column() * (block * bits / 8))?;
        for (at, value) in weights.to_bytes()?.into_iter().enumerate() {
            let position = at % columns * depth.next_multiple_of(block) + at / columns;
            values[position / (8 / bits)] |=
                value.wrapping_add(shift) << (position % (8 / bits) * bits);
        }
        let by_block = |x: &Value, shift: u8| -> Result<Vec<f32>> {
            let x = x
                .present()
                .cloned()
                .map_or_else(|| filled(Dtype::F32, &[], 0.0), Ok)?;
            let by_column = permuted(&broadcast(&x, &[blocks.per_column(), columns])?, &[1, 0]);
            Ok(by_column
                .floats()
                .map(|value| value as f32 + f32::from(shift))
                .collect())
        };
        pack_blocks(
            cx,
            blocks,
            &values,
            &by_block(&scales, 0)?,
            &by_block(&zero_points, shift)?,
        )
    }
}

impl Run for call::BlockLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        by_matrix(cx, &inputs.x, &inputs.weights, tail, &|x, epilogue| {
            call!(
                cx.engine,
                block_linear(x, inputs.weights.packed()?, epilogue)
            )
        })
    }
}
