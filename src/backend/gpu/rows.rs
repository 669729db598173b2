//! Kernels in which a team of threads shares each row: reductions, softmax and normalisation.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Norm, Reduction, View};
use crate::{Layout, Result};

const THREADS: usize = 256;
/// A team has about one thread for this many elements.
const PER_THREAD: usize = 8;
/// With fewer threads than this in all, a reduction cuts long rows into pieces.
const BUSY_THREADS: usize = 1 << 16;
/// Neighbouring rows that a workgroup reads together when rows are adjacent in memory.
const ADJACENT_ROWS: usize = 16;

/// As numbered in `wgsl/reduce.wgsl`.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sum,
    Product,
    Max,
    Min,
    ArgMax,
    Range,
    /// Of the pieces of an `ArgMax`, each a value with its position behind it.
    BestPiece,
}

struct Teams {
    rows: Layout,
    items: Layout,
    lanes: usize,
    rows_adjacent: bool,
}

impl Teams {
    /// A row is the elements of `axes`.
    fn new(layout: &Layout, axes: &[usize]) -> Self {
        let others: Vec<usize> = (0..layout.rank())
            .filter(|axis| !axes.contains(axis))
            .collect();
        let [rows] = Layout::coalesce([&layout.permute(&others)]);
        let [items] = Layout::coalesce([&Layout {
            offset: 0,
            ..layout.permute(axes)
        }]);
        let rows_adjacent = rows.strides.last() == Some(&1) && items.strides.last() != Some(&1);
        let most = if rows_adjacent {
            THREADS / ADJACENT_ROWS.min(rows.len().next_power_of_two())
        } else {
            THREADS
        };
        let lanes = items
            .len()
            .div_ceil(PER_THREAD)
            .min(most)
            .next_power_of_two();
        Self {
            rows,
            items,
            lanes,
            rows_adjacent,
        }
    }

    fn kernel<'a>(&self, gpu: &Gpu, source: &'static str, x: &'a View) -> Kernel<'a> {
        gpu.with_teams(Kernel::new(source, "f32"))
            .source(wgsl!("team"))
            .source(wgsl!("math"))
            .constant("THREADS", THREADS)
            .input("x", "f32", &x.buffer)
            .int("rows", self.rows.len())
            .int("length", self.items.len())
            .int("lanes", self.lanes)
            .int("rows_adjacent", self.rows_adjacent.into())
            .table("row", &self.rows)
            .table("item", &self.items)
    }

    fn groups(&self) -> usize {
        self.rows.len().div_ceil(THREADS / self.lanes)
    }

    fn run(&self, gpu: &Gpu, kernel: Kernel, dims: &[usize], pieces: usize) -> Result<View> {
        let result = gpu.allocate(Layout::contiguous(dims))?;
        gpu.stream()
            .dispatch(kernel, &result.buffer, self.groups() * pieces)?;
        Ok(result)
    }
}

pub fn softmax(gpu: &Gpu, x: &View) -> Result<View> {
    let teams = Teams::new(&x.layout, &[x.layout.rank() - 1]);
    teams.run(gpu, teams.kernel(gpu, wgsl!("softmax"), x), x.dims(), 1)
}

pub fn normalize(gpu: &Gpu, x: &View, norm: &Norm) -> Result<View> {
    let teams = Teams::new(&x.layout, &[x.layout.rank() - 1]);
    let kernel = teams
        .kernel(gpu, wgsl!("normalize"), x)
        .constant("CENTERED", norm.centered.into())
        .float("epsilon", norm.epsilon)
        .optional("scale", norm.scale.as_ref(), "1.0")
        .optional("bias", norm.bias.as_ref(), "0.0");
    teams.run(gpu, kernel, x.dims(), 1)
}

pub fn reduce(gpu: &Gpu, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View> {
    let count: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
    let (mode, divisor) = match reduction {
        Reduction::Sum => (Mode::Sum, 1),
        Reduction::Mean => (Mode::Sum, count),
        Reduction::Product => (Mode::Product, 1),
        Reduction::Max => (Mode::Max, 1),
        Reduction::Min => (Mode::Min, 1),
        Reduction::ArgMax => (Mode::ArgMax, 1),
    };
    let mut dims = x.dims().to_vec();
    axes.iter().for_each(|&axis| dims[axis] = 1);
    Ok(View::contiguous(
        fold(gpu, x, axes, mode, divisor as f32, true)?.buffer,
        &dims,
    ))
}

/// The least and the greatest of zero and all elements.
pub fn range(gpu: &Gpu, x: &View) -> Result<View> {
    fold(gpu, x, &x.layout.order(), Mode::Range, 1.0, true)
}

fn fold(
    gpu: &Gpu,
    x: &View,
    axes: &[usize],
    mode: Mode,
    divisor: f32,
    may_cut: bool,
) -> Result<View> {
    let in_memory: Vec<usize> = x
        .layout
        .order()
        .iter()
        .copied()
        .filter(|axis| axes.contains(axis))
        .collect();
    let teams = Teams::new(&x.layout, &in_memory);
    let worthwhile = teams.items.len() / (teams.lanes * PER_THREAD * 4);
    let pieces = if may_cut {
        worthwhile
            .min(BUSY_THREADS / THREADS / teams.groups())
            .max(1)
    } else {
        1
    };
    let kernel = teams
        .kernel(gpu, wgsl!("reduce"), x)
        .constant("MODE", mode as usize)
        .int("pieces", pieces)
        .float("divisor", if pieces == 1 { divisor } else { 1.0 });
    let gives_pairs = mode == Mode::Range || mode == Mode::ArgMax && pieces > 1;
    let result = teams.run(
        gpu,
        kernel,
        &[
            teams.rows.len(),
            if gives_pairs { 2 * pieces } else { pieces },
        ],
        pieces,
    )?;
    match mode {
        _ if pieces == 1 => Ok(result),
        Mode::ArgMax => {
            let values = result.with_layout(result.layout.slice(1, 0, pieces, 2));
            fold(gpu, &values, &[1], Mode::BestPiece, divisor, false)
        }
        _ => fold(gpu, &result, &[1], mode, divisor, false),
    }
}
