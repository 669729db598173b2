//! Products of 8-bit weights and 8-bit activations.

use super::*;
use crate::backend::{Packed, Quantization, QuantizedWeights};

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
