//! The one matrix product behind linear layers, MatMul and convolutions. See `wgsl/product.wgsl` for its parts.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use super::weights::{Format, Matrix};
use crate::backend::{Epilogue, View};
use crate::{Layout, Result};

const TILE_ROWS: usize = 64;
const MAX_TILE_LANES: usize = 16;
/// With fewer tiles than this, most of a GPU would idle, and threads share the depth instead.
const BUSY_TILES: usize = 48;
/// 32 for each of the 4 lanes of `wgsl/product_row.wgsl`.
const ROW_THREADS: usize = 128;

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

/// A way to share a product among workgroups.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Tiled,
    Split,
    /// Only for rows times block weights.
    Row,
}

const GENERAL_FORMS: [Form; 2] = [Form::Tiled, Form::Split];

impl Extent {
    fn lanes(&self) -> usize {
        self.columns.div_ceil(4)
    }

    fn tile_lanes(&self) -> usize {
        if !self.fixed_columns {
            return MAX_TILE_LANES;
        }
        let tiles_across = self.lanes().div_ceil(MAX_TILE_LANES);
        self.lanes().div_ceil(tiles_across).next_multiple_of(4)
    }

    fn groups(&self, form: Form) -> usize {
        let (rows, lanes) = match form {
            Form::Tiled => (TILE_ROWS, self.tile_lanes()),
            Form::Split => (4, 4),
            Form::Row => (1, 4),
        };
        self.batches * self.rows.div_ceil(rows) * self.lanes().div_ceil(lanes)
    }

    fn best_of(&self, forms: &[Form]) -> Form {
        if self.rows == 1 && forms.contains(&Form::Row) {
            Form::Row
        } else if self.groups(Form::Tiled) >= BUSY_TILES && self.rows > TILE_ROWS / 4 {
            Form::Tiled
        } else {
            Form::Split
        }
    }
}

impl Gpu {
    /// Takes a kernel with both operands, an epilogue and `place`.
    pub(super) fn multiply(&self, kernel: Kernel, extent: Extent, layout: Layout) -> Result<View> {
        self.multiply_in(&GENERAL_FORMS, kernel, extent, layout)
    }

    fn multiply_in(
        &self,
        forms: &[Form],
        kernel: Kernel,
        extent: Extent,
        layout: Layout,
    ) -> Result<View> {
        let kernel = kernel
            .int("rows", extent.rows)
            .int("columns", extent.columns)
            .int("lanes", extent.lanes())
            .int("quads", extent.quads);
        let chosen = extent.best_of(forms);
        let in_form = |form| self.in_form(kernel.clone(), form, &extent);
        let others = || {
            let unchosen = forms.iter().copied().filter(|&form| form != chosen);
            unchosen.map(in_form).collect()
        };
        let others: Option<&dyn Fn() -> _> = if extent.varies { Some(&others) } else { None };

        let result = self.allocate(layout)?;
        let mut stream = self.stream();
        stream.count_multiplications(&[
            extent.batches,
            extent.rows,
            extent.columns,
            extent.quads,
            4,
        ]);
        stream.dispatch_form(
            in_form(chosen),
            &result.buffer,
            extent.groups(chosen),
            others,
        )?;
        Ok(result)
    }

    fn in_form<'a>(&self, kernel: Kernel<'a>, form: Form, extent: &Extent) -> Kernel<'a> {
        match form {
            Form::Tiled => kernel
                .source(wgsl!("product_tiled"))
                .constant("LANES", extent.tile_lanes())
                .constant("THREADS", 8 * extent.tile_lanes()),
            Form::Split => kernel
                .source(wgsl!("product_split"))
                .constant("THREADS", 64),
            Form::Row => self
                .with_teams(kernel)
                .source(wgsl!("product_row"))
                .constant("THREADS", ROW_THREADS),
        }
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
        .bind(gpu, by_rows(x, rows, matrix.columns))
        .epilogue(epilogue, &order);
    let forms: &[Form] = match matrix.format {
        Format::Blocks { .. } => &[Form::Tiled, Form::Split, Form::Row],
        _ => &GENERAL_FORMS,
    };
    gpu.multiply_in(forms, kernel, matrix.extent(rows, true), layout)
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
