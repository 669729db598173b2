//! One output of a Loop or a Scan, which grows by a slice in each iteration.

use std::mem::take;

use onnx_kiln_kernels::OutOfMemory;
use onnx_kiln_plan::Collected;

use super::with_new_axis;
use crate::PerAxis;
use crate::ops::*;

/// A value takes several hundred bytes beside its elements, and a buffer on a device more. So this many are joined.
const SLICES_PER_BLOCK: usize = 64;

/// The slices lie in `bytes`, then in `blocks`, then in `loose`, all along a new first axis.
pub struct Pile<'a> {
    output: &'a Collected,
    /// It is stored with the second, by which time a loop that would pass a limit has failed.
    first: Option<Value>,
    count: usize,
    /// How many slices there are sure to be.
    expected: usize,
    /// The slices up to the first one that the host cannot read.
    bytes: Vec<u8>,
    count_in_bytes: usize,
    blocks: Vec<Value>,
    loose: Vec<Value>,
}

fn stacked_dims(count: usize, slice: &[usize]) -> PerAxis<usize> {
    let mut dims = PerAxis::from(slice);
    dims.insert(0, count);
    dims
}

impl<'a> Pile<'a> {
    pub fn new(output: &'a Collected) -> Self {
        Self {
            output,
            first: None,
            count: 0,
            expected: 0,
            bytes: Vec::new(),
            count_in_bytes: 0,
            blocks: Vec::new(),
            loose: Vec::new(),
        }
    }

    /// Fails if this many more slices would pass the limit on a tensor's size.
    pub fn expect(&mut self, more: usize) -> Result<()> {
        self.expected = self.count + more;
        if let Some(first) = &self.first {
            byte_count(first.dtype(), &stacked_dims(self.expected, first.dims()))?;
        }
        Ok(())
    }

    pub fn push(&mut self, cx: &Context<'_>, slice: Value) -> Result<()> {
        let first = self.first.get_or_insert_with(|| slice.clone()).clone();
        ensure!(
            slice.layout().dims == first.dims(),
            ShapeMismatch,
            "the shapes {:?} and {:?} of two iterations do not join.",
            first.dims(),
            slice.dims()
        );
        if self.count >= self.expected {
            self.expect(1)?;
        }
        self.count += 1;
        if self.count == 2 {
            self.store(cx, &first, first.dtype())?;
        }
        if self.count >= 2 {
            self.store(cx, &slice, first.dtype())?;
        }
        Ok(())
    }

    fn store(&mut self, cx: &Context<'_>, slice: &Value, dtype: Dtype) -> Result<()> {
        if self.blocks.is_empty() && self.loose.is_empty() && slice.dtype() == dtype {
            if let Some(floats) = slice.dense_floats().filter(|_| dtype == Dtype::F32) {
                return self.append(bytemuck::cast_slice(floats));
            }
            let readable = slice.shared_with_host().unwrap_or_else(|| slice.clone());
            if readable.is_on_host() {
                return self.append(&readable.to_bytes()?);
            }
        }
        self.loose.push(with_new_axis(cx, slice, 0)?);
        if self.loose.len() == SLICES_PER_BLOCK {
            self.blocks.push(concat(cx, take(&mut self.loose), 0)?);
        }
        Ok(())
    }

    fn append(&mut self, slice: &[u8]) -> Result<()> {
        let missing = slice.len() * self.expected - self.bytes.len();
        self.bytes.try_reserve(missing).map_err(|_| OutOfMemory)?;
        self.bytes.extend_from_slice(slice);
        self.count_in_bytes += 1;
        Ok(())
    }

    pub fn finish(mut self, cx: &Context<'_>) -> Result<Value> {
        let Collected { axis, reverse, .. } = *self.output;
        let Some(first) = self.first else {
            let mut dims = self.output.dims.to_vec();
            dims.insert(resolve_axis(axis, dims.len() + 1)?, 0);
            return Ok(Value::empty(self.output.dtype, &dims));
        };
        if self.count == 1 {
            return with_new_axis(cx, &first, axis);
        }
        self.bytes.shrink_to_fit();
        let dims = stacked_dims(self.count_in_bytes, first.dims());
        let mut parts = vec![Value::from_bytes(first.dtype(), &dims, self.bytes)];
        parts.append(&mut self.blocks);
        parts.append(&mut self.loose);
        let stack = concat(cx, parts, 0)?;

        let mut layout = stack.layout().clone();
        if reverse {
            layout = layout.slice(0, self.count - 1, self.count, -1);
        }
        let mut axes: PerAxis<usize> = (1..stack.rank()).collect();
        axes.insert(resolve_axis(axis, stack.rank())?, 0);
        Ok(stack.with_layout(layout.permute(&axes)))
    }
}
