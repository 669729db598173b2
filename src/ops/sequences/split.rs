//! SplitToSequence, whose parts are views.

use super::*;

/// The size of each part of an axis with `total` elements.
fn part_sizes(split: &Value, total: usize) -> Result<Vec<usize>> {
    let size = match split.present() {
        None => 1,
        Some(scalar) if scalar.rank() == 0 => scalar.int()?,
        Some(vector) => return stated_sizes(vector, total),
    };
    ensure!(
        size > 0,
        InvalidValue,
        "{size} is not a valid size for the parts of a split."
    );
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    check_length(total.div_ceil(size))?;
    let starts = (0..total).step_by(size);
    Ok(starts.map(|start| size.min(total - start)).collect())
}

fn stated_sizes(split: &Value, total: usize) -> Result<Vec<usize>> {
    ensure!(
        split.rank() == 1,
        ShapeMismatch,
        "a split is a scalar or a vector, not a tensor of shape {:?}.",
        split.dims()
    );
    check_length(split.len())?;
    let sizes = split.sizes("split")?;
    let left_over = sizes
        .iter()
        .try_fold(total, |left, size| left.checked_sub(*size));
    ensure!(
        left_over == Some(0),
        ShapeMismatch,
        "{total} elements do not split into parts of {sizes:?}."
    );
    Ok(sizes)
}

impl Run for call::SplitToSequence {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::SplitToSequence { data, split } = inputs;
        let axis = resolve_axis(self.axis, data.rank())?;
        let sizes = part_sizes(&split, data.dims()[axis])?;
        // The spec has `keepdims` ignored beside any `split`, but PyTorch exports `unbind` with the scalar 1.
        let is_one = |split: &Value| split.rank() == 0 && split.ints() == [1];
        let drops_axis = !self.keep_dims && split.present().is_none_or(is_one);
        let mut other_dims = data.dims().to_vec();
        other_dims.remove(axis);

        let mut parts = Vec::new();
        let mut start = 0;
        for size in sizes {
            let part = data.with_layout(data.layout().slice(axis, start, size, 1));
            parts.push(if drops_axis {
                reshaped(cx, &part, &other_dims)?
            } else {
                part
            });
            start += size;
        }
        Ok(Sequence::new(parts).into())
    }
}
