//! Builds the calls that combine the elements along some axes, and infers their results.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Arithmetic, Reducing, Reduction, call, inputs};

use super::arithmetic::broadcast_dims;
use super::{Dim, Fact, Value};

fn reduced_dims(data: Value<'_>, axes: Value<'_>, how: Reducing) -> Option<Vec<Dim>> {
    let dims = data.dims()?;
    let named = if axes.is_absent() {
        Some(Vec::new())
    } else {
        axes.ints()
    };
    let Some(named) = named else {
        if how.keep_dims {
            return Some(vec![Dim::Unknown; dims.len()]);
        }
        let count = axes.len().filter(|&count| count > 0)?;
        return Some(vec![Dim::Unknown; dims.len().checked_sub(count)?]);
    };

    let reduces_all = named.is_empty() && !how.none_if_empty;
    let mut left = Vec::new();
    for (axis, dim) in dims.into_iter().enumerate() {
        let is_reduced = reduces_all || named.iter().any(|&name| data.axis(name) == Some(axis));
        if !is_reduced {
            left.push(dim);
        } else if how.keep_dims {
            left.push(Dim::ONE);
        }
    }
    Some(left)
}

impl<'g> Value<'g> {
    /// `axes` may be absent. Of a type that a device holds, ArgMax gives floats for `DecodePositions`.
    pub fn reduce_over(self, axes: Self, how: Reducing) -> Self {
        let (data, dtype) = (self, self.dtype());
        let dims = reduced_dims(data, axes, how);
        let only_compares = matches!(
            how.reduction,
            Reduction::Max | Reduction::Min | Reduction::ArgMax
        );
        let on_device = dtype == Dtype::F32 || dtype.fits_device() && only_compares;
        let result_dtype = match how.reduction {
            Reduction::ArgMax if on_device => Dtype::F32,
            Reduction::ArgMax => Dtype::I64,
            _ => dtype,
        };
        let fact = Fact::new(result_dtype, dims);
        if on_device {
            return self
                .graph
                .call(call::Reduce { how }, inputs::Reduce { data, axes }, fact);
        }
        let arithmetic = Arithmetic::of(dtype);
        self.graph.call(
            call::ExactReduce { arithmetic, how },
            inputs::ExactReduce { data, axes },
            fact,
        )
    }

    /// Keeps the reduced axes.
    pub fn reduce(self, reduction: Reduction, axes: &[i64]) -> Self {
        let how = Reducing {
            reduction,
            keep_dims: true,
            none_if_empty: false,
        };
        self.reduce_over(self.graph.ints(axes), how)
    }

    /// Gives a scalar.
    pub fn reduce_all(self, reduction: Reduction) -> Self {
        let how = Reducing {
            reduction,
            keep_dims: false,
            none_if_empty: false,
        };
        self.reduce_over(self.graph.absent(), how)
    }

    pub fn softmax(self, axis: i64) -> Self {
        self.graph.call(
            call::Softmax { axis },
            inputs::Softmax { data: self },
            self.like(),
        )
    }

    /// `scale` and `bias` may be absent.
    pub fn normalize(self, scale: Self, bias: Self, how: call::Normalize) -> Self {
        let applied: Vec<Self> = [self, scale, bias]
            .into_iter()
            .filter_map(Self::present)
            .collect();
        let fact = Fact::new(Dtype::F32, broadcast_dims(&applied));
        self.graph.call(
            how,
            inputs::Normalize {
                data: self,
                scale,
                bias,
            },
            fact,
        )
    }

    pub fn matmul_dims(self, other: Self) -> Option<Vec<Dim>> {
        let (a, b) = (self.dims()?, other.dims()?);
        let batch_rank = |dims: &[Dim]| dims.len().saturating_sub(2);
        let mut dims = Dim::broadcast(&a[..batch_rank(&a)], &b[..batch_rank(&b)]);
        if let [.., rows, _] = *a {
            dims.push(rows);
        }
        if let [.., _, columns] = *b {
            dims.push(columns);
        }
        Some(dims)
    }

    pub fn matmul(self, other: Self) -> Self {
        let (a, b) = (self, other);
        let fact = Fact::new(a.dtype(), a.matmul_dims(b));
        if a.dtype() == Dtype::F32 {
            return self
                .graph
                .call(call::MatMul {}, inputs::MatMul { a, b }, fact);
        }
        let arithmetic = Arithmetic::of(a.dtype());
        self.graph.call(
            call::ExactMatMul { arithmetic },
            inputs::ExactMatMul { a, b },
            fact,
        )
    }

    /// A rotary embedding, which pairs the halves of the last axis. That must have a known, even size.
    pub fn rotate(self, cos: Self, sin: Self, may_broadcast: bool) -> Self {
        let pairs = self.dim(-1).known().unwrap_or_default() as usize / 2;
        let inputs = inputs::Rotate {
            x: self,
            cos,
            sin,
            signs: self.graph.floats(&[-1.0, 1.0]).reshape(&[2, 1]),
        };
        let dims = match may_broadcast {
            true => broadcast_dims(&[self, cos, sin]),
            false => self.dims(),
        };
        let call = call::Rotate {
            pairs,
            may_broadcast,
        };
        self.graph.call(call, inputs, Fact::new(Dtype::F32, dims))
    }
}
