//! The inputs of `Op::Product`, by name.

use onnx_kiln_onnx::Dtype;

use super::{Dim, Fact, Op, Product, ProductShape, Value};

/// All but `x` and `weights` may be absent.
#[derive(Clone)]
pub struct Factors<'g> {
    pub x: Value<'g>,
    pub weights: Value<'g>,
    pub bias: Value<'g>,
    /// The scales and zero points of quantised weights.
    pub weight_quantization: [Value<'g>; 2],
    /// The scale and zero point that `x` is quantised with. Absent when they come from its own range.
    pub input_quantization: [Value<'g>; 2],
    /// Those of the program, after the sum.
    pub operands: Vec<Value<'g>>,
}

impl<'g> Factors<'g> {
    pub fn new(x: Value<'g>, weights: Value<'g>) -> Self {
        let none = [x.graph.absent(); 2];
        Self {
            x,
            weights,
            bias: none[0],
            weight_quantization: none,
            input_quantization: none,
            operands: Vec::new(),
        }
    }

    /// Takes a product apart.
    pub fn of(value: Value<'g>) -> Option<(Product, Self)> {
        let (Op::Product(product), inputs) = value.producer()? else {
            return None;
        };
        let (&[x, weights, bias, a, b, c, d], operands) = inputs.split_first_chunk()?;
        let operands = operands.to_vec();
        Some((
            product,
            Self {
                x,
                weights,
                bias,
                weight_quantization: [a, b],
                input_quantization: [c, d],
                operands,
            },
        ))
    }

    /// The dimensions of the sums.
    pub fn dims(&self, shape: &ProductShape) -> Option<Vec<Dim>> {
        let (geometry, channels) = match shape {
            ProductShape::Linear => return self.x.with_dim(-1, self.weights.dim(1)),
            ProductShape::Conv(geometry) => (geometry, self.weights.dim(0)),
            ProductShape::ConvTranspose(it) => (
                it,
                self.weights
                    .dim(1)
                    .map(|size| size.checked_mul(it.groups as i64)),
            ),
        };
        Some(
            [
                vec![self.x.dim(0), channels],
                vec![Dim::Unknown; geometry.spatial_rank],
            ]
            .concat(),
        )
    }

    pub fn build(self, product: Product) -> Value<'g> {
        let dims = self.dims(&product.shape);
        self.build_as(product, dims)
    }

    pub fn build_as(self, product: Product, dims: Option<Vec<Dim>>) -> Value<'g> {
        let named = [self.x, self.weights, self.bias];
        let inputs = [
            &named[..],
            &self.weight_quantization,
            &self.input_quantization,
            &self.operands,
        ]
        .concat();
        self.x
            .graph
            .add_node(Op::Product(product), &inputs, Fact::new(Dtype::F32, dims))
    }
}
