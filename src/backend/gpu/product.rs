//! The one matrix product behind linear layers, MatMul and convolutions. See `wgsl/product.wgsl` for its parts.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use super::weights::Matrix;
use crate::backend::{Epilogue, View};
use crate::{Layout, Result};

const TILE_ROWS: usize = 64;
const MAX_TILE_LANES: usize = 16;
/// With fewer tiles than this, most of a GPU would idle, and threads share the depth instead.
const BUSY_TILES: usize = 48;

/// `batches` products of `rows` by `columns`, each `quads` × 4 words deep.
pub struct Extent {
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub quads: usize,
    /// Whether `columns` is the same in every run, so that the tile can be made to fit.
    pub fixed_columns: bool,
    /// Whether `rows` is likely to change from run to run, as a sequence's length does and an image's size does not.
    pub varies: bool,
}

impl Gpu {
    /// Takes a kernel with both operands, an epilogue and `place`.
    pub(super) fn multiply(&self, kernel: Kernel, extent: Extent, layout: Layout) -> Result<View> {
        let Extent {
            batches,
            rows,
            columns,
            quads,
            fixed_columns,
            varies,
        } = extent;
        let lanes = columns.div_ceil(4);
        let fitted = lanes
            .div_ceil(lanes.div_ceil(MAX_TILE_LANES))
            .next_multiple_of(4);
        let tile_lanes = if fixed_columns {
            fitted
        } else {
            MAX_TILE_LANES
        };
        let kernel = kernel
            .int("rows", rows)
            .int("columns", columns)
            .int("lanes", lanes)
            .int("quads", quads);
        let tiled = kernel
            .clone()
            .source(wgsl!("product_tiled"))
            .constant("LANES", tile_lanes)
            .constant("THREADS", 8 * tile_lanes);
        let split = kernel
            .source(wgsl!("product_split"))
            .constant("THREADS", 64);

        let result = self.allocate(layout)?;
        let tiles = batches * rows.div_ceil(TILE_ROWS) * lanes.div_ceil(tile_lanes);
        let (chosen, other, groups) = if tiles >= BUSY_TILES && rows > TILE_ROWS / 4 {
            (tiled, split, tiles)
        } else {
            (split, tiled, batches * rows.div_ceil(4) * lanes.div_ceil(4))
        };
        let mut stream = self.stream();
        // Another length may choose the other form, and should not wait for the compiler.
        if varies {
            stream.prepare(&other);
        }
        stream.count_multiplications(&[batches, rows, columns, quads, 4]);
        stream.dispatch(chosen, &result.buffer, groups)?;
        Ok(result)
    }
}

/// Starts a product whose left operand has its depth along `axis`, in runs of `depth` words.
pub fn kernel(x: &View, axis: usize, depth: usize) -> Kernel<'_> {
    let Layout {
        dims,
        strides,
        offset,
    } = &x.layout;
    let whole = |other: usize| other == axis || dims[other] == 1 || strides[other] % 4 == 0;
    let aligned = strides[axis] == 1
        && depth.is_multiple_of(4)
        && offset.is_multiple_of(4)
        && (0..dims.len()).all(whole);
    Kernel::new(wgsl!("product"), "f32")
        .input("x", "vec4<Word>", &x.buffer)
        .int("aligned", aligned.into())
        .int("depth", depth)
        .signed("depth_step", strides[axis])
}

/// Starts a product of `x`'s rows, with a row-major result.
fn by_rows(x: &View, rows: usize, columns: usize) -> Kernel<'_> {
    let last = x.layout.rank() - 1;
    kernel(x, last, x.dims()[last])
        .source(wgsl!("left_rows"))
        .table("row", &x.layout.slice(last, 0, 1, 1))
        .source(wgsl!("place_rows"))
        .pair("result_steps", [rows * columns, columns])
}

fn result_layout(x: &View, columns: usize) -> (Layout, Vec<usize>) {
    let mut dims = x.dims().to_vec();
    dims[x.layout.rank() - 1] = columns;
    (Layout::contiguous(&dims), (0..dims.len()).collect())
}

pub fn linear(gpu: &Gpu, x: &View, matrix: &Matrix, epilogue: &Epilogue) -> Result<View> {
    let (layout, order) = result_layout(x, matrix.columns);
    let rows = layout.len() / matrix.columns;
    let kernel = matrix
        .bind(by_rows(x, rows, matrix.columns))
        .epilogue(epilogue, &order);
    gpu.multiply(kernel, matrix.extent(rows, true), layout)
}

pub fn matmul(gpu: &Gpu, a: &View, b: &View) -> Result<View> {
    let batch_axes = a.layout.rank() - 2;
    let (rows, depth, columns) = (
        a.dims()[batch_axes],
        b.dims()[batch_axes],
        b.dims()[batch_axes + 1],
    );
    let (layout, order) = result_layout(a, columns);
    let starts = b
        .layout
        .slice(batch_axes, 0, 1, 1)
        .slice(batch_axes + 1, 0, 1, 1);
    let epilogue = Epilogue::NONE;
    let kernel = by_rows(a, rows, columns)
        .source(wgsl!("floats"))
        .source(wgsl!("right_view"))
        .input("right", "f32", &b.buffer)
        .table("batch", &starts)
        .vector("right_steps", &b.layout.strides[batch_axes..])
        .epilogue(&epilogue, &order);
    let extent = Extent {
        batches: starts.len(),
        rows,
        columns,
        quads: depth.div_ceil(4),
        fixed_columns: false,
        varies: true,
    };
    gpu.multiply(kernel, extent, layout)
}
