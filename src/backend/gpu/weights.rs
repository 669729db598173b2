//! Packed weights. A matrix is rows of 32-bit words, with its columns padded to fours, so that neighbouring threads read
//! neighbouring vectors. A word holds one float of a column, or as many narrower weights of it as fit.

use onnx_kiln_plan::Blocks;

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use super::product::Extent;
use crate::backend::{BlockWeights, Buffer, CodeLayout, CodedWeights, Packed, Precision, View};
use crate::{Layout, Result};

pub enum Format {
    Floats,
    Halves,
    Bytes {
        asymmetric: bool,
    },
    Blocks {
        bits: usize,
        block: usize,
        words: usize,
    },
    Codes(CodeLayout),
}

/// One matrix for each group of a convolution, or just one.
pub struct Matrix {
    pub buffer: Buffer,
    pub format: Format,
    pub shape: Shape,
    pub columns: usize,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub groups: usize,
    /// A multiple of four: floats, or words of four bytes.
    pub depth: usize,
    /// The padded columns.
    pub width: usize,
}

impl Shape {
    /// Each of `taps` runs of `inputs` words is padded on its own.
    pub fn new(groups: usize, taps: usize, inputs: usize, columns: usize) -> Self {
        Self {
            groups,
            depth: taps * inputs.next_multiple_of(4),
            width: columns.next_multiple_of(4),
        }
    }

    pub fn len(self) -> usize {
        self.groups * self.depth * self.width
    }
}

/// The rows that follow each group of 8-bit weights: see `wgsl/integers.wgsl`.
pub const BYTE_ROWS: usize = 3;

pub fn unpack<T: 'static>(packed: &Packed) -> &T {
    packed
        .downcast_ref()
        .expect("weights go to the kernel that packed them")
}

impl Matrix {
    /// Makes this the right operand of a product.
    pub fn bind<'a>(&'a self, gpu: &Gpu, kernel: Kernel<'a>) -> Kernel<'a> {
        let depth = self.shape.depth;
        let reads_f16 = matches!(self.format, Format::Halves) && gpu.has_exact_halves();
        let vector = if reads_f16 { "vec4<f16>" } else { "vec4u" };
        let (kernel, rows) = match self.format {
            Format::Floats => (
                kernel.source(wgsl!("floats")).source(wgsl!("right_words")),
                depth,
            ),
            Format::Halves if reads_f16 => {
                let kernel = kernel.enable("f16").source(wgsl!("floats"));
                (kernel.source(wgsl!("right_f16")), depth / 2)
            }
            Format::Halves => (
                kernel.source(wgsl!("floats")).source(wgsl!("right_halves")),
                depth / 2,
            ),
            Format::Bytes { asymmetric } => {
                let kernel = kernel
                    .source(wgsl!("integers"))
                    .source(wgsl!("right_words"));
                (
                    kernel.constant("ASYMMETRIC", asymmetric.into()),
                    depth + BYTE_ROWS,
                )
            }
            Format::Blocks { bits, block, words } => {
                let kernel = kernel.source(wgsl!("floats")).source(wgsl!("right_blocks"));
                (
                    kernel
                        .constant("BITS", bits)
                        .constant("BLOCK", block)
                        .int("words", words),
                    0,
                )
            }
            Format::Codes(layout) => (bind_codes(kernel, layout), 0),
        };
        kernel
            .source("fn right_of(group: i32) -> i32 { return group * p.group_step; }\n")
            .input("weights", vector, &self.buffer)
            .int("group_step", rows * self.shape.width / 4)
    }

    pub fn extent(&self, rows: usize, varies: bool) -> Extent {
        let Shape { groups, depth, .. } = self.shape;
        Extent {
            batches: groups,
            rows,
            columns: self.columns,
            quads: depth / 4,
            fixed_columns: true,
            varies,
        }
    }

    /// Takes padded floats.
    pub fn of_floats(
        gpu: &Gpu,
        floats: Buffer,
        shape: Shape,
        columns: usize,
        precision: Precision,
    ) -> Result<Self> {
        if precision == Precision::Single {
            return Ok(Self {
                buffer: floats,
                format: Format::Floats,
                shape,
                columns,
            });
        }
        gpu.expect_halves();
        let buffer = gpu.stream().zeros(shape.len() / 2)?;
        let kernel = Kernel::new(wgsl!("halve"), "u32")
            .input("x", "f32", &floats)
            .int("columns", shape.width);
        gpu.each(kernel, &buffer, shape.len() / 2)?;
        Ok(Self {
            buffer,
            format: Format::Halves,
            shape,
            columns,
        })
    }
}

pub fn pack_matrix(gpu: &Gpu, weights: View, precision: Precision) -> Result<Matrix> {
    let (depth, columns) = (weights.dims()[0], weights.dims()[1]);
    let shape = Shape::new(1, 1, depth, columns);
    if weights.layout == Layout::contiguous(&[shape.depth, shape.width]) {
        return Matrix::of_floats(gpu, weights.buffer, shape, columns, precision);
    }
    let floats = gpu.stream().zeros(shape.len())?;
    let layout = Layout {
        dims: [depth, columns].into(),
        strides: [shape.width as isize, 1].into(),
        offset: 0,
    };
    gpu.copy_into(&weights, &floats, &layout)?;
    Matrix::of_floats(gpu, floats, shape, columns, precision)
}

pub fn pack_blocks(gpu: &Gpu, weights: BlockWeights) -> Result<Matrix> {
    let BlockWeights {
        blocks,
        values,
        scales,
        zero_points,
    } = weights;
    let Blocks {
        depth,
        columns,
        bits,
        block,
        ..
    } = blocks;
    let shape = Shape::new(1, 1, depth, columns);
    let blocks = blocks.per_column();
    let words = blocks * (block * bits / 32);
    let mut packed = crate::memory::zeroed::<u32>((words + 2 * blocks) * shape.width)?;
    for (column, values) in values.chunks_exact(words * 4).enumerate() {
        for (row, word) in values.chunks_exact(4).enumerate() {
            packed[row * shape.width + column] = bytemuck::pod_read_unaligned(word);
        }
        for block in 0..blocks {
            let at = (words + 2 * block) * shape.width + column;
            packed[at] = scales[column * blocks + block].to_bits();
            packed[at + shape.width] = zero_points[column * blocks + block].to_bits();
        }
    }
    Ok(Matrix {
        buffer: gpu.send_weights(&packed)?,
        format: Format::Blocks { bits, block, words },
        shape,
        columns,
    })
}

const CODES_PER_WORD: usize = 8;
const LEVEL_VECTORS: usize = 4;

/// How many vectors of four words the codes take.
fn code_vectors(layout: CodeLayout) -> usize {
    layout.depth.div_ceil(CODES_PER_WORD) * layout.columns.div_ceil(4)
}

fn bind_codes(kernel: Kernel<'_>, layout: CodeLayout) -> Kernel<'_> {
    kernel
        .source(wgsl!("floats"))
        .source(wgsl!("right_codes"))
        .constant("QUADS_SHARE_SCALES", (layout.rows_per_scale() >= 4).into())
        .int("levels", code_vectors(layout))
        .int("scales", code_vectors(layout) + LEVEL_VECTORS)
        .int("block_shift", layout.block.ilog2() as usize)
        .pair("list_steps", layout.steps())
}

pub fn pack_codes(gpu: &Gpu, weights: CodedWeights) -> Result<Matrix> {
    let CodedWeights {
        layout,
        levels,
        scales,
        ..
    } = weights;
    let CodeLayout { depth, columns, .. } = layout;
    let shape = Shape::new(1, 1, depth, columns);
    let vectors = code_vectors(layout) + LEVEL_VECTORS + scales.len().div_ceil(4);
    let mut packed = crate::memory::zeroed::<u32>(4 * vectors)?;
    let (words, floats) = packed.split_at_mut(4 * code_vectors(layout));
    for column in 0..columns {
        for row in 0..depth {
            let code = u32::from(weights.code(row, column));
            words[row / CODES_PER_WORD * shape.width + column] |=
                code << (row % CODES_PER_WORD * 4);
        }
    }
    for (word, float) in floats.iter_mut().zip(levels.iter().chain(scales)) {
        *word = float.to_bits();
    }
    Ok(Matrix {
        buffer: gpu.send_weights(&packed)?,
        format: Format::Codes(layout),
        shape,
        columns,
    })
}
