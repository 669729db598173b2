//! Kernels work on elements in the order in which they lie in memory, so that a channels-last tensor stays so.

use crate::PerAxis;
use crate::backend::View;

/// The memory order of the first of the views that have the most elements of their own.
pub fn leading<'a>(
    views: impl DoubleEndedIterator<Item = &'a View>,
    rank: usize,
) -> PerAxis<usize> {
    let distinct = |view: &&View| -> usize {
        view.dims()
            .iter()
            .zip(&view.layout.strides)
            .filter(|(_, stride)| **stride != 0)
            .map(|(size, _)| size)
            .product()
    };
    views
        .rev()
        .max_by_key(distinct)
        .map_or_else(|| (0..rank).collect(), |view| view.layout.order())
}

fn size(dims: &[usize], axes: &[usize]) -> usize {
    axes.iter().map(|&axis| dims[axis]).product()
}

/// The sizes of what lies outside an axis in memory, of the axis, and of what lies inside it.
pub fn around(dims: &[usize], order: &[usize], axis: usize) -> [usize; 3] {
    let place = order.iter().take_while(|&&other| other != axis).count();
    [
        size(dims, &order[..place]),
        dims[axis],
        size(dims, &order[place + 1..]),
    ]
}

/// Like `around`, for the outermost run of `axes` that are neighbours in memory. Their sizes become one.
pub fn take_run(dims: &mut [usize], order: &[usize], axes: &[usize]) -> [usize; 3] {
    let start = order
        .iter()
        .take_while(|axis| dims[**axis] == 1 || !axes.contains(axis))
        .count();
    let end = start
        + order[start..]
            .iter()
            .take_while(|axis| dims[**axis] == 1 || axes.contains(axis))
            .count();
    let split = [&order[..start], &order[start..end], &order[end..]].map(|axes| size(dims, axes));
    order[start..end].iter().for_each(|&axis| dims[axis] = 1);
    split
}
