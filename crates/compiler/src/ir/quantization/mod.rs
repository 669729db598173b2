//! The primitives on quantised tensors, with their inputs by name.

mod narrow;

use onnx_kiln_onnx::{Dtype, resolve_axis};
use onnx_kiln_plan::Geometry;

use self::narrow::widened_dtype;
use super::{Dim, EXACT_DEPTH, Fact, Factors, Op, ProductShape, Value};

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
        let levels = self.build(Op::Quantize(self.granularity), widened_dtype(dtype));
        if !dtype.is_narrow_integer() {
            return levels;
        }
        let (lowest, highest) = dtype.range();
        levels.clamp(lowest as f64, highest as f64)
    }

    pub fn dequantize(self) -> Value<'g> {
        self.build(Op::Dequantize(self.granularity), Dtype::F32)
    }

    /// Refuses scales and zero points that are not one for each block of a tensor with these dimensions, as far as
    /// their shapes are known.
    pub fn check_blocks(self, dims: Option<Vec<Dim>>) -> Result<(), String> {
        let Granularity { axis, block_size } = self.granularity;
        let Some(mut expected) = dims else {
            return Ok(());
        };
        let rank = expected.len();
        let axis = resolve_axis(axis, rank)
            .ok_or_else(|| format!("its axis {axis} is out of range for rank {rank}"))?;
        expected[axis] =
            expected[axis].map(|size| Some((size as u64).div_ceil(block_size as u64) as i64));

        let agrees = |(given, wanted): (&usize, &Dim)| {
            wanted.known().is_none_or(|size| size == *given as i64)
        };
        for (name, parameter) in [("scales", self.scale), ("zero points", self.zero_point)] {
            if let Some(given) = parameter.fact().known_dims()
                && (given.len() != rank || !given.iter().zip(&expected).all(agrees))
            {
                return Err(format!(
                    "its {name} of shape {given:?} are not one for each block of {block_size} along axis {axis}"
                ));
            }
        }
        Ok(())
    }

    /// `Gather(DequantizeLinear(…))`, for which only what is taken is dequantised. The data's rank must be known.
    pub fn dequantize_gathered(self, indices: Value<'g>, gather_axis: usize) -> Value<'g> {
        let Granularity { axis, block_size } = self.granularity;
        let gather = |tensor: Value<'g>, indices| tensor.gather_packed(indices, gather_axis as i64);
        let data = gather(self.data, indices);
        let (rank, axis) = (
            self.data.rank().unwrap_or(0),
            self.data.axis(axis).unwrap_or(0),
        );
        let is_per_tensor = block_size == 0 && self.scale.len() == Some(1);

        if axis != gather_axis || is_per_tensor {
            let taken = |parameter: Value<'g>| match parameter.present() {
                Some(per_block) if block_size > 0 => gather(per_block, indices),
                _ => parameter,
            };
            // The indices' axes come in between.
            let axis = if axis > gather_axis {
                axis as i64 - rank as i64
            } else {
                axis as i64
            };
            let rows = Self {
                data,
                scale: taken(self.scale),
                zero_point: taken(self.zero_point),
                granularity: Granularity { axis, block_size },
            };
            return rows.dequantize();
        }

        // Each index has its own scale, which no granularity can say.
        let taken = |parameter: Value<'g>| match block_size {
            0 => {
                let mut shape = vec![1; rank];
                shape[axis] = -1;
                let per_position = parameter.expand(self.data.size_of(axis as i64));
                gather(per_position.reshape(&shape), indices)
            }
            _ => {
                let indices = indices.cast(Dtype::I64);
                let size = self.data.size_of(axis as i64).reshape(&[]);
                let positions = indices.less(0.0).select(indices + size, indices);
                gather(parameter, positions / block_size as f64)
            }
        };
        let mut levels = data.cast(Dtype::F32);
        if let Some(zero_point) = self.zero_point.present() {
            levels = levels - taken(zero_point).cast(Dtype::F32);
        }
        levels * taken(self.scale)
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
    /// How many channels of a filter with these spatial dimensions are summed at once: as many as stay exact, or one.
    pub fn exact_channels(kernel: &[usize]) -> usize {
        let taps = kernel.iter().copied().fold(1, usize::saturating_mul);
        (EXACT_DEPTH / taps.max(1)).max(1)
    }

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
