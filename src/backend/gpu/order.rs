//! Kernels whose results depend on the order along the last axis: the best elements of a row, and its running sums.
//! Both cut a row into pieces, so that a single long one still fills a GPU.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Buffer, View};
use crate::{Layout, Result};

const THREADS: usize = 256;
/// What a workgroup sorts: half of the memory that every device gives it.
const ENTRIES: usize = 1024;
/// The most sorted runs that one dispatch merges.
const FAN: usize = 16;
/// The elements that one thread sums in turn.
const BLOCK: usize = 64;

/// A layout as rows along its last axis.
struct Lines {
    starts: Layout,
    length: usize,
    step: isize,
}

impl Lines {
    fn new(layout: &Layout) -> Self {
        let last = layout.rank() - 1;
        Self {
            starts: layout.slice(last, 0, 1, 1),
            length: layout.dims[last],
            step: layout.strides[last],
        }
    }

    fn count(&self) -> usize {
        self.starts.len()
    }
}

/// Sorted runs of entries, each a key and a position.
struct Runs {
    buffer: Buffer,
    per_row: usize,
    /// The entries of each.
    kept: usize,
}

/// One level of a running sum.
#[derive(Clone, Copy)]
enum Sums<'a> {
    /// Of each block.
    Totals,
    Running {
        /// For each block, the total of those before it. A row of one block has none.
        carries: Option<&'a Buffer>,
        exclusive: bool,
    },
}

impl Gpu {
    /// Whether `top_positions` has room for its runs. An entry is two words, and padding may double their number.
    pub(crate) fn can_rank(&self, dims: &[usize]) -> bool {
        self.can_hold(&[dims, &[4]].concat())
    }

    /// The positions of the `count` largest or smallest elements of each row, the best first. NaN is the largest, and of
    /// equal elements the first is the best.
    pub(crate) fn top_positions(&self, x: &View, count: usize, largest: bool) -> Result<View> {
        let rows = Lines::new(&x.layout);
        let mut runs = self.sort_runs(x, &rows, count, largest)?;
        // A single run is merged too, so that no length needs another pipeline.
        loop {
            runs = self.merge_runs(&runs, rows.count(), count)?;
            if runs.per_row == 1 {
                let mut dims = x.layout.dims.clone();
                dims[x.layout.rank() - 1] = count;
                return Ok(View::contiguous(runs.buffer, &dims));
            }
        }
    }

    fn sort_runs(&self, x: &View, rows: &Lines, count: usize, largest: bool) -> Result<Runs> {
        let span = rows.length.next_power_of_two().min(ENTRIES);
        let per_row = rows.length.div_ceil(span);
        let (all_runs, kept) = (rows.count() * per_row, count.min(span));
        let kernel = Kernel::new(wgsl!("top_sort"), "vec2u")
            .constant("THREADS", THREADS)
            .constant("ENTRIES", ENTRIES)
            .input("x", "u32", &x.buffer)
            .table("row", &rows.starts)
            .int("length", rows.length)
            .signed("step", rows.step)
            .int("largest", largest.into())
            .int("span", span)
            .int("runs", per_row)
            .int("all_runs", all_runs)
            .int("kept", kept);
        let mut stream = self.stream();
        let buffer = stream.scratch(2 * all_runs * kept)?;
        stream.count_multiplications(&[all_runs, span, THREADS]);
        stream.dispatch(kernel, &buffer, all_runs.div_ceil(ENTRIES / span))?;
        Ok(Runs {
            buffer,
            per_row,
            kept,
        })
    }

    /// Where one run is left of each row, it holds positions alone, as floats.
    fn merge_runs(&self, runs: &Runs, rows: usize, count: usize) -> Result<Runs> {
        let per_row = runs.per_row.div_ceil(FAN);
        let fan = runs.per_row.div_ceil(per_row);
        let kept = count.min(runs.kept * fan);
        let kernel = Kernel::new(wgsl!("top_merge"), "u32")
            .input("x", "vec2u", &runs.buffer)
            .int("runs", runs.per_row)
            .int("kept", runs.kept)
            .int("fan", fan)
            .int("merged_runs", per_row)
            .int("merged_kept", kept);
        let words = if per_row == 1 { 1 } else { 2 };
        let buffer = self.stream().scratch(words * rows * per_row * kept)?;
        self.each(kernel, &buffer, rows * per_row * fan * runs.kept)?;
        Ok(Runs {
            buffer,
            per_row,
            kept,
        })
    }

    /// Along the last axis. With `exclusive`, each leaves out its own element.
    pub(crate) fn running_sums(&self, x: &View, exclusive: bool) -> Result<View> {
        let rows = Lines::new(&x.layout);
        let blocks = rows.length.div_ceil(BLOCK);
        let mut carries = None;
        if blocks > 1 {
            let layout = Layout::contiguous(&[rows.count(), blocks]);
            let totals = self.sum_blocks(x, layout, Sums::Totals)?;
            carries = Some(self.running_sums(&totals, true)?.buffer);
        }
        let sums = Sums::Running {
            carries: carries.as_ref(),
            exclusive,
        };
        self.sum_blocks(x, Layout::in_order(x.dims(), &x.layout.order()), sums)
    }

    fn sum_blocks(&self, x: &View, layout: Layout, sums: Sums<'_>) -> Result<View> {
        let (rows, written) = (Lines::new(&x.layout), Lines::new(&layout));
        let blocks = rows.length.div_ceil(BLOCK);
        let (carries, exclusive) = match sums {
            Sums::Totals => (None, false),
            Sums::Running { carries, exclusive } => (carries, exclusive),
        };
        // All that differs between levels is a uniform, so that they share a pipeline.
        let kernel = Kernel::new(wgsl!("running_sum"), "f32")
            .constant("BLOCK", BLOCK)
            .view("x", &x.buffer, &rows.starts)
            .input("carries", "f32", carries.unwrap_or(&x.buffer))
            .table("to", &written.starts)
            .int("rows", rows.count())
            .int("blocks", blocks)
            .int("length", rows.length)
            .signed("step", rows.step)
            .signed("out_step", written.step)
            .int("rows_adjacent", (rows.step.unsigned_abs() > 1).into())
            .int("has_carries", carries.is_some().into())
            .int("gives_totals", matches!(sums, Sums::Totals).into())
            .int("exclusive", exclusive.into());
        let result = self.allocate(layout)?;
        self.each(kernel, &result.buffer, rows.count() * blocks)?;
        Ok(result)
    }
}
