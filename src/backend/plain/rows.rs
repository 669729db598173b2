//! Kernels that combine the elements of a row.

use burn_tensor::{Tensor, activation};
use onnx_kiln_kernels::encode_position;

use super::{Plain, dense, into_view, upload};
use crate::Result;
use crate::backend::{Norm, Reduction, View};

/// `[rows, last axis]`
pub(super) fn matrix(backend: &Plain, x: &View) -> Tensor<2> {
    let width = x.dims().last().copied().unwrap_or(1);
    dense(backend, x, [x.layout.len() / width, width])
}

pub fn reduce(backend: &Plain, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View> {
    let kept = (0..x.layout.rank()).filter(|axis| !axes.contains(axis));
    let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
    let width: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
    let rows = dense(
        backend,
        &x.with_layout(x.layout.permute(&order)),
        [x.layout.len() / width, width],
    );
    let reduced = match reduction {
        Reduction::Sum => rows.sum_dim(1),
        Reduction::Mean => rows.mean_dim(1),
        Reduction::Max => rows.max_dim(1),
        Reduction::Min => rows.min_dim(1),
        Reduction::Product => rows.prod_dim(1),
        Reduction::ArgMax => {
            let positions: Vec<f32> = rows
                .argmax(1)
                .into_data()
                .iter::<u32>()
                .map(encode_position)
                .collect();
            upload(backend, positions).unsqueeze()
        }
    };
    let mut dims = x.dims().to_vec();
    axes.iter().for_each(|&axis| dims[axis] = 1);
    Ok(into_view(reduced, &dims))
}

pub fn softmax(backend: &Plain, x: &View) -> Result<View> {
    Ok(into_view(
        activation::softmax(matrix(backend, x), 1),
        x.dims(),
    ))
}

pub fn normalize(backend: &Plain, x: &View, norm: &Norm) -> Result<View> {
    let mut rows = matrix(backend, x);
    if norm.centered {
        rows = rows.clone() - rows.mean_dim(1);
    }
    rows = rows.clone() / (rows.square().mean_dim(1) + norm.epsilon).sqrt();
    if let Some(scale) = &norm.scale {
        rows = rows * matrix(backend, scale);
    }
    if let Some(bias) = &norm.bias {
        rows = rows + matrix(backend, bias);
    }
    Ok(into_view(rows, x.dims()))
}
