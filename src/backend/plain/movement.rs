//! Kernels that move elements without changing them, and resampling, which weighs what it moves.

use burn_tensor::{Int, Tensor, TensorData};

use super::{Plain, dense, dims_of, into_view, upload};
use crate::Result;
use crate::backend::{Buffer, Remap, Taps, View};

fn index_tensor(backend: &Plain, indices: impl Iterator<Item = usize>) -> Tensor<1, Int> {
    let indices: Vec<i32> = indices.map(|index| index as i32).collect();
    let len = indices.len();
    Tensor::from_data(TensorData::new(indices, [len]), backend.device())
}

/// A view's elements in row-major order.
pub(super) fn flat(backend: &Plain, x: &View) -> Tensor<1> {
    let (buffer, len) = (x.buffer.tensor(), x.layout.len());
    match x.layout.is_contiguous() {
        true if buffer.dims() == [len] => buffer,
        true => buffer.narrow(0, x.layout.offset, len),
        false => buffer.select(0, index_tensor(backend, x.layout.positions())),
    }
}

pub fn copy(backend: &Plain, x: &View) -> View {
    View::contiguous(Buffer::Burn(flat(backend, x)), x.dims())
}

/// `[before, axis, after]`
pub(super) fn around(backend: &Plain, x: &View, axis: usize) -> Tensor<3> {
    let dims = x.dims();
    dense(
        backend,
        x,
        [
            dims[..axis].iter().product(),
            dims[axis],
            dims[axis + 1..].iter().product(),
        ],
    )
}

/// The inverse of `around`, for a result that differs from `like` in that axis alone.
pub(super) fn restore(tensor: Tensor<3>, like: &View, axis: usize) -> View {
    let mut dims = like.dims().to_vec();
    dims[axis] = tensor.dims()[1];
    into_view(tensor, &dims)
}

pub fn concat(backend: &Plain, parts: &[View], axis: usize) -> Result<View> {
    let joined = Tensor::cat(
        parts
            .iter()
            .map(|part| around(backend, part, axis))
            .collect(),
        1,
    );
    Ok(restore(joined, &parts[0], axis))
}

pub fn remap(backend: &Plain, x: &View, axes: &[Remap], fill: f32) -> Result<View> {
    let mut x = x.clone();
    for (axis, Remap(indices)) in axes.iter().enumerate() {
        let Some(indices) = indices else { continue };
        let mut source = around(backend, &x, axis);
        let [before, size, after] = source.dims();
        if indices.contains(&Remap::FILL) {
            source = Tensor::cat(
                vec![
                    source,
                    Tensor::full([before, 1, after], fill, backend.device()),
                ],
                1,
            );
        }
        let indices = index_tensor(
            backend,
            indices.iter().map(|&index| size.min(index as usize)),
        );
        x = restore(source.select(1, indices), &x, axis);
    }
    Ok(x)
}

pub fn resample(backend: &Plain, x: &View, axis: usize, taps: &Taps) -> Result<View> {
    let source = around(backend, x, axis);
    let [before, _, after] = source.dims();
    let outputs = taps.indices.len() / taps.per_output;
    let picked = source.select(
        1,
        index_tensor(backend, taps.indices.iter().map(|&index| index as usize)),
    );
    let weighed =
        picked * upload(backend, taps.weights.clone()).reshape([1, taps.weights.len(), 1]);
    let sums = weighed
        .reshape([before * outputs, taps.per_output, after])
        .sum_dim(1);
    Ok(restore(sums.reshape([before, outputs, after]), x, axis))
}

/// One of the two whole positions around each coordinate.
struct Neighbour {
    /// Zero where it lies outside.
    position: Tensor<3, Int>,
    /// Zero there too.
    weight: Tensor<3>,
}

fn neighbours(coordinates: &Tensor<3>, size: usize) -> [Neighbour; 2] {
    let bounded = coordinates
        .clone()
        .mask_fill(coordinates.clone().is_nan(), -1.0)
        .clamp(-1.0, size as f32);
    let below = bounded.clone().floor();
    let fraction = bounded - below.clone();
    [
        (below.clone(), fraction.clone().neg() + 1.0),
        (below + 1.0, fraction),
    ]
    .map(|(position, weight)| {
        let outside = position
            .clone()
            .lower_elem(0.0)
            .bool_or(position.clone().greater_equal_elem(size as f32));
        Neighbour {
            position: position.mask_fill(outside.clone(), 0.0).int(),
            weight: weight.mask_fill(outside, 0.0),
        }
    })
}

pub fn sample(backend: &Plain, x: &View, rows: &View, columns: &View) -> Result<View> {
    let [batch, channels, height, width] = dims_of(x);
    let dims = [batch, channels, rows.dims()[1]];
    let pixels = dense(backend, x, [batch, channels, height * width]);
    let [rows, columns] =
        [rows, columns].map(|coordinates| dense(backend, coordinates, [batch, 1, dims[2]]));
    let is_undefined = rows
        .clone()
        .is_nan()
        .bool_or(columns.clone().is_nan())
        .expand(dims);
    let mut sums = Tensor::zeros(dims, backend.device()).mask_fill(is_undefined, f32::NAN);
    for row in neighbours(&rows, height) {
        for column in neighbours(&columns, width) {
            let positions = (row.position.clone() * width as i64 + column.position).expand(dims);
            let weights = (row.weight.clone() * column.weight).expand(dims);
            let values = pixels
                .clone()
                .gather(2, positions)
                .mask_fill(weights.clone().equal_elem(0.0), 0.0);
            sums = sums + values * weights;
        }
    }
    Ok(into_view(sums, &dims))
}
