//! Kernels with one thread for each element of the result.

use onnx_kiln_plan::program::Program;

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Buffer, Operand, Remap, Taps, View};
use crate::{Layout, Result};

const THREADS: usize = 256;

impl Gpu {
    /// Runs a kernel's `element(index)` for each index below `count`.
    pub(super) fn each(&self, kernel: Kernel, output: &Buffer, count: usize) -> Result<()> {
        let kernel = kernel
            .source(wgsl!("each"))
            .constant("THREADS", THREADS)
            .int("count", count);
        self.stream()
            .dispatch(kernel, output, count.div_ceil(THREADS))
    }

    pub(super) fn allocate(&self, layout: Layout) -> Result<View> {
        Ok(View {
            buffer: self.stream().scratch(layout.len())?,
            layout,
        })
    }

    /// A new dense tensor, with `element` called for each position in its buffer.
    pub(super) fn generate(&self, kernel: Kernel, layout: Layout) -> Result<View> {
        let result = self.allocate(layout)?;
        self.each(kernel, &result.buffer, result.layout.len())?;
        Ok(result)
    }

    pub(super) fn copy_into(&self, x: &View, buffer: &Buffer, layout: &Layout) -> Result<()> {
        let order = layout.order();
        let kernel =
            Kernel::new(wgsl!("copy"), "f32").view("x", &x.buffer, &x.layout.permute(&order));
        self.each(
            kernel.table("to", &layout.permute(&order)),
            buffer,
            layout.len(),
        )
    }

    pub(super) fn row_major(&self, x: &View) -> Result<View> {
        let result = self.allocate(Layout::contiguous(x.dims()))?;
        self.copy_into(x, &result.buffer, &result.layout)?;
        Ok(result)
    }
}

/// The memory order of the view that repeats least.
fn leading_order<'a>(views: impl DoubleEndedIterator<Item = &'a View>, rank: usize) -> Vec<usize> {
    let distinct = |view: &&View| -> usize {
        let axes = view.dims().iter().zip(&view.layout.strides);
        axes.filter(|(_, stride)| **stride != 0)
            .map(|(size, _)| size)
            .product()
    };
    views
        .rev()
        .max_by_key(distinct)
        .map_or_else(|| (0..rank).collect(), |view| view.layout.order().to_vec())
}

pub fn map(gpu: &Gpu, program: Program<'_>, operands: &[Operand], dims: &[usize]) -> Result<View> {
    let tensors = operands.iter().filter_map(|operand| match operand {
        Operand::Tensor(view) => Some(view),
        Operand::Scalar(_) => None,
    });
    let order = leading_order(tensors, dims.len());
    let kernel = Kernel::new(wgsl!("map"), "f32").program(program, operands, &order, false);
    gpu.generate(kernel, Layout::in_order(dims, &order))
}

pub fn concat(gpu: &Gpu, parts: &[View], axis: usize) -> Result<View> {
    let mut dims = parts[0].dims().to_vec();
    dims[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
    let result = gpu.allocate(Layout::in_order(
        &dims,
        &leading_order(parts.iter(), dims.len()),
    ))?;
    let mut start = 0;
    for part in parts {
        gpu.copy_into(
            part,
            &result.buffer,
            &result.layout.slice(axis, start, part.dims()[axis], 1),
        )?;
        start += part.dims()[axis];
    }
    Ok(result)
}

pub fn remap(gpu: &Gpu, x: &View, remaps: &[Remap], fill: f32) -> Result<View> {
    let order = x.layout.order();
    let (mut dims, mut lists, mut axes) = (x.dims().to_vec(), Vec::new(), Vec::new());
    for &axis in order.iter().rev() {
        let mut start = -1;
        if let Remap(Some(indices)) = &remaps[axis] {
            (dims[axis], start) = (indices.len(), lists.len() as isize);
            lists.extend_from_slice(indices);
        }
        if dims[axis] > 1 || start >= 0 {
            axes.push([dims[axis] as isize, x.layout.strides[axis], start]);
        }
    }
    let lists = gpu.send(&lists)?;
    let kernel = Kernel::new(wgsl!("remap"), "f32")
        .input("x", "f32", &x.buffer)
        .input("lists", "i32", &lists)
        .int("start", x.layout.offset)
        .int("rank", axes.len())
        .float("fill", fill)
        .axes("axes", &axes);
    gpu.generate(kernel, Layout::in_order(&dims, &order))
}

pub fn resample(gpu: &Gpu, x: &View, axis: usize, taps: &Taps) -> Result<View> {
    let order = x.layout.order();
    let size = taps.indices.len() / taps.per_output;
    let starts = x.layout.slice(axis, 0, size, 0);
    let layout = Layout::in_order(&starts.dims, &order);
    let pairs = taps
        .indices
        .iter()
        .zip(&taps.weights)
        .flat_map(|(&index, weight)| [index, weight.to_bits()]);
    let pairs = gpu.send(&pairs.collect::<Vec<_>>())?;
    let kernel = Kernel::new(wgsl!("resample"), "f32")
        .view("x", &x.buffer, &starts.permute(&order))
        .input("taps", "vec2i", &pairs)
        .signed("inner", layout.strides[axis])
        .int("size", size)
        .int("per_output", taps.per_output)
        .signed("step", x.layout.strides[axis]);
    gpu.generate(kernel, layout)
}

pub fn sample(gpu: &Gpu, x: &View, rows: &View, columns: &View) -> Result<View> {
    let [batch, channels, height, width] = super::four(x.dims());
    let points = rows.dims()[1];
    let kernel = Kernel::new(wgsl!("sample"), "f32")
        .source(wgsl!("math"))
        .input("x", "f32", &x.buffer)
        .int("start", x.layout.offset)
        .vector("steps", &x.layout.strides)
        .pair("size", [height, width])
        .int("channels", channels)
        .int("points", points)
        .view("rows", &rows.buffer, &rows.layout)
        .view("columns", &columns.buffer, &columns.layout);
    gpu.generate(
        kernel,
        Layout::in_order(&[batch, channels, points], &[0, 2, 1]),
    )
}
