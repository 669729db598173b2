//! The primitives on quantised tensors, with their inputs by name.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Geometry;

use super::{Fact, Factors, Op, ProductShape, Value};

/// Which elements share a scale, unless there is only one. As in QuantizeLinear.
#[derive(Clone, Copy, PartialEq)]
pub struct Granularity {
    pub axis: i64,
    /// Zero for one scale at each position of the axis.
    pub block_size: i64,
}

impl Granularity {
    /// For a single scale, whose axis makes no difference.
    pub const PER_TENSOR: Self = Self::per_axis(0);

    pub const fn per_axis(axis: i64) -> Self {
        Self {
            axis,
            block_size: 0,
        }
    }
}

/// What QuantizeLinear and DequantizeLinear take.
#[derive(Clone, Copy)]
pub struct Quantization<'g> {
    pub data: Value<'g>,
    pub scale: Value<'g>,
    /// May be absent.
    pub zero_point: Value<'g>,
    pub granularity: Granularity,
}

impl<'g> Quantization<'g> {
    fn build(self, op: Op, dtype: Dtype) -> Value<'g> {
        let inputs = [self.data, self.scale, self.zero_point];
        self.data
            .graph
            .add(op, &inputs, Fact::new(dtype, self.data.dims()))
    }

    pub fn quantize(self, dtype: Dtype) -> Value<'g> {
        self.build(Op::Quantize(self.granularity), dtype)
    }

    pub fn dequantize(self) -> Value<'g> {
        self.build(Op::Dequantize(self.granularity), Dtype::F32)
    }

    fn from_list(values: &[Value<'g>], granularity: Granularity) -> Self {
        let [data, scale, zero_point] = *values else {
            unreachable!("a quantisation has three tensors")
        };
        Self {
            data,
            scale,
            zero_point,
            granularity,
        }
    }
}

/// MatMulInteger, or ConvInteger with its geometry. Zero points may be absent.
#[derive(Clone, Copy)]
pub struct IntegerProduct<'g> {
    pub x: Value<'g>,
    pub weights: Value<'g>,
    pub x_zero_point: Value<'g>,
    pub weight_zero_point: Value<'g>,
    pub geometry: Option<Geometry>,
}

impl<'g> IntegerProduct<'g> {
    pub fn build(self) -> Value<'g> {
        let Self {
            x,
            weights,
            x_zero_point,
            weight_zero_point,
            geometry,
        } = self;
        let dims = match geometry {
            Some(geometry) => Factors::new(x, weights).dims(&ProductShape::Conv(geometry)),
            None => x.matmul_dims(weights),
        };
        let inputs = [x, weights, x_zero_point, weight_zero_point];
        x.graph.add(
            Op::IntegerProduct(geometry),
            &inputs,
            Fact::new(Dtype::I32, dims),
        )
    }
}

impl<'g> Value<'g> {
    /// As DynamicQuantizeLinear.
    pub fn quantize_dynamically(self) -> Quantization<'g> {
        let data = Fact::new(Dtype::U8, self.dims());
        let scale = Fact::fixed(Dtype::F32, &[]);
        let zero_point = Fact::fixed(Dtype::U8, &[]);
        let results = self.graph.add_with_results(
            Op::DynamicQuantize,
            &[self],
            vec![data, scale, zero_point],
        );
        Quantization::from_list(&results, Granularity::PER_TENSOR)
    }

    /// The floats and all results, if this is one result of a dynamic quantisation.
    pub fn as_dynamically_quantized(self) -> Option<(Self, Quantization<'g>)> {
        let node = self
            .producer()
            .filter(|node| *node.op == Op::DynamicQuantize)?;
        let results = Quantization::from_list(&node.outputs, Granularity::PER_TENSOR);
        Some((node.inputs[0], results))
    }

    pub fn as_quantized(self) -> Option<Quantization<'g>> {
        let node = self.producer()?;
        let Op::Quantize(granularity) = *node.op else {
            return None;
        };
        Some(Quantization::from_list(&node.inputs, granularity))
    }

    pub fn as_dequantized(self) -> Option<Quantization<'g>> {
        let node = self.producer()?;
        let Op::Dequantize(granularity) = *node.op else {
            return None;
        };
        Some(Quantization::from_list(&node.inputs, granularity))
    }

    pub fn as_integer_product(self) -> Option<IntegerProduct<'g>> {
        let node = self.producer()?;
        let Op::IntegerProduct(geometry) = *node.op else {
            return None;
        };
        let [x, weights, x_zero_point, weight_zero_point] = *node.inputs else {
            return None;
        };
        Some(IntegerProduct {
            x,
            weights,
            x_zero_point,
            weight_zero_point,
            geometry,
        })
    }
}
