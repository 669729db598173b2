//! The inputs of `Op::Product`, by name.

use onnx_kiln_onnx::Dtype;

use super::{Dim, Fact, Graph, Op, Product, ProductShape, Value};

/// How integers stand for floats: `(integer - zero_point) · scale`. Either may be absent.
#[derive(Clone, Copy, PartialEq)]
pub struct Quantizer<'g> {
    pub scale: Value<'g>,
    pub zero_point: Value<'g>,
}

impl<'g> Quantizer<'g> {
    pub fn absent(graph: &'g Graph<'g>) -> Self {
        Self {
            scale: graph.absent(),
            zero_point: graph.absent(),
        }
    }
}

/// All but `x` and `weights` may be absent.
#[derive(Clone)]
pub struct Factors<'g> {
    pub x: Value<'g>,
    pub weights: Value<'g>,
    pub bias: Value<'g>,
    pub weight_quantizer: Quantizer<'g>,
    /// MatMulNBits' `g_idx`.
    pub row_groups: Value<'g>,
    /// What `x` is quantised with. Absent when that comes from its own range.
    pub input_quantizer: Quantizer<'g>,
    /// Those of the program, after the sum.
    pub operands: Vec<Value<'g>>,
}

impl<'g> Factors<'g> {
    pub fn new(x: Value<'g>, weights: Value<'g>) -> Self {
        Self {
            x,
            weights,
            bias: x.graph.absent(),
            weight_quantizer: Quantizer::absent(x.graph),
            row_groups: x.graph.absent(),
            input_quantizer: Quantizer::absent(x.graph),
            operands: Vec::new(),
        }
    }

    /// Takes a product apart.
    pub fn of(value: Value<'g>) -> Option<(Product, Self)> {
        let node = value.producer()?;
        let Op::Product(product) = &*node.op else {
            return None;
        };
        let (&[x, weights, bias, row_groups], rest) = node.inputs.split_first_chunk()?;
        let (&[scale, zero_point], rest) = rest.split_first_chunk()?;
        let weight_quantizer = Quantizer { scale, zero_point };
        let (&[scale, zero_point], operands) = rest.split_first_chunk()?;
        let input_quantizer = Quantizer { scale, zero_point };
        let operands = operands.to_vec();
        Some((
            product.clone(),
            Self {
                x,
                weights,
                bias,
                weight_quantizer,
                row_groups,
                input_quantizer,
                operands,
            },
        ))
    }

    /// The dimensions of the sums.
    pub fn dims(&self, shape: &ProductShape) -> Option<Vec<Dim>> {
        let (geometry, channels) = match shape {
            ProductShape::Linear => return self.x.with_dim(-1, self.weights.dim(1)),
            ProductShape::Conv(geometry) => (geometry, self.weights.dim(0)),
            ProductShape::ConvTranspose(geometry) => {
                let per_group = self.weights.dim(1);
                (
                    geometry,
                    per_group.map(|size| size.checked_mul(geometry.groups as i64)),
                )
            }
        };
        let mut dims = vec![self.x.dim(0), channels];
        dims.resize(2 + geometry.spatial_rank, Dim::Unknown);
        Some(dims)
    }

    pub fn build(self, product: Product) -> Value<'g> {
        let dims = self.dims(&product.shape);
        self.build_as(product, dims)
    }

    pub fn build_as(self, product: Product, dims: Option<Vec<Dim>>) -> Value<'g> {
        let mut inputs = vec![self.x, self.weights, self.bias, self.row_groups];
        for Quantizer { scale, zero_point } in [self.weight_quantizer, self.input_quantizer] {
            inputs.extend([scale, zero_point]);
        }
        inputs.extend(self.operands);
        self.x
            .graph
            .add(Op::Product(product), &inputs, Fact::new(Dtype::F32, dims))
    }
}
