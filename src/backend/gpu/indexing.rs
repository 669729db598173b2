//! Gathers and scatters. Every index is known to be inside its axis.

use onnx_kiln_plan::program::Program;
use onnx_kiln_plan::{Binary, Step};

use super::Gpu;
use super::kernel::{Kernel, MAX_AXES, wgsl};
use crate::backend::{Operand, View};
use crate::memory::zeroed;
use crate::{Layout, Result};

/// One thread combines all updates of an element in turn, which keeps the CPU's order of rounding.
const MOST_UPDATES: u16 = 1 << 12;
/// In a link, as `wgsl/scatter_rows.wgsl` reads it.
const NONE: u32 = u32::MAX;

/// Where indices on the GPU lead, for each element of a gather's result or a scatter's updates.
pub struct Addresses {
    /// The first part of each element's tuple of indices.
    pub indices: View,
    /// From one part of a tuple to the next.
    pub part_step: isize,
    /// Where each element would lie if its indices were zeros.
    pub starts: Layout,
    /// The size and the stride of the axis that each part indexes.
    pub axes: Vec<(usize, isize)>,
}

impl Addresses {
    fn kernel(&self, source: &'static str, output: &'static str) -> Kernel<'_> {
        let entry = |&(size, stride): &(usize, isize)| [size as isize, stride, 0];
        let axes: Vec<[isize; 3]> = self.axes.iter().map(entry).collect();
        Kernel::new(source, output)
            .source(wgsl!("address"))
            .view("indices", &self.indices.buffer, &self.indices.layout)
            .table("starts", &self.starts)
            .signed("part_step", self.part_step)
            .int("depth", axes.len())
            .axes("axes", &axes)
    }
}

/// For each update: its row if no earlier one has that, and the next update of the same row. `None` if a row has
/// too many.
fn chain_updates(rows: &[u32], height: usize) -> Result<Option<Vec<[u32; 2]>>> {
    let mut links: Vec<[u32; 2]> = zeroed(rows.len())?;
    let mut latest: Vec<u32> = zeroed(height)?;
    let mut counts: Vec<u16> = zeroed(height)?;
    for (update, &row) in rows.iter().enumerate() {
        let (latest, count) = (&mut latest[row as usize], &mut counts[row as usize]);
        links[update] = match *count {
            0 => [row, NONE],
            MOST_UPDATES => return Ok(None),
            _ => {
                links[*latest as usize][1] = update as u32;
                [NONE, NONE]
            }
        };
        *latest = update as u32;
        *count += 1;
    }
    Ok(Some(links))
}

/// Links in which only the last update of each row takes part.
fn last_updates(rows: &[u32], height: usize) -> Result<Vec<[u32; 2]>> {
    let mut links: Vec<[u32; 2]> = zeroed(rows.len())?;
    let mut is_taken: Vec<bool> = zeroed(height)?;
    for (link, &row) in links.iter_mut().zip(rows).rev() {
        let was_taken = std::mem::replace(&mut is_taken[row as usize], true);
        *link = [if was_taken { NONE } else { row }, NONE];
    }
    Ok(links)
}

impl Gpu {
    /// Whether any kernel can walk a tensor of these dimensions, and one buffer holds it.
    pub(crate) fn can_hold(&self, dims: &[usize]) -> bool {
        let bytes = dims
            .iter()
            .fold(4_u64, |bytes, &size| bytes.saturating_mul(size as u64));
        let largest = self.0.connection.largest.min(i32::MAX as u64);
        dims.len() <= MAX_AXES && (1..=largest).contains(&bytes)
    }

    pub(crate) fn gather(&self, x: &View, addresses: &Addresses) -> Result<View> {
        let kernel = addresses
            .kernel(wgsl!("gather"), "f32")
            .input("x", "f32", &x.buffer);
        self.generate(kernel, Layout::contiguous(&addresses.starts.dims))
    }

    /// The addresses are those in a row-major copy of `x`. Of two updates for one element, the later stays.
    pub(crate) fn scatter_to(
        &self,
        x: &View,
        addresses: &Addresses,
        updates: &View,
    ) -> Result<View> {
        let result = self.allocate(Layout::contiguous(x.dims()))?;
        let claims = self.0.connection.binding(&result.buffer)?;
        let bytes = result.layout.len() as u64 * 4;
        self.stream()
            .encoder()
            .clear_buffer(&claims.buffer, claims.offset, Some(bytes));
        let claim = addresses.kernel(wgsl!("scatter_claim"), "atomic<u32>");
        self.each(claim, &result.buffer, updates.layout.len())?;

        let settle = Kernel::new(wgsl!("scatter_settle"), "u32")
            .view("x", &x.buffer, &x.layout)
            .view("updates", &updates.buffer, &updates.layout);
        self.each(settle, &result.buffer, result.layout.len())?;
        Ok(result)
    }

    /// As `Backend::scatter`.
    pub(super) fn replace_rows(&self, x: &View, rows: &[u32], updates: &View) -> Result<View> {
        let links = last_updates(rows, x.dims()[0])?;
        self.update_rows(x, &links, updates, &[Step::Load(1)])
    }

    /// Combines each row of the matrix `updates` with one of the matrix `x`, in order. `None` if one row has so many
    /// updates that the host is faster.
    pub(crate) fn combine_rows(
        &self,
        x: &View,
        rows: &[u32],
        updates: &View,
        op: Binary,
    ) -> Result<Option<View>> {
        let program = [Step::Load(0), Step::Load(1), Step::Binary(op, 0, 1)];
        let links = chain_updates(rows, x.dims()[0])?;
        links
            .map(|links| self.update_rows(x, &links, updates, &program))
            .transpose()
    }

    /// The program takes an element and its update.
    fn update_rows(
        &self,
        x: &View,
        links: &[[u32; 2]],
        updates: &View,
        program: Program<'_>,
    ) -> Result<View> {
        let links = self.send(links.as_flattened())?;
        let result = self.row_major(x)?;
        let operands = [Operand::Tensor(updates.clone())];
        let kernel = Kernel::new(wgsl!("scatter_rows"), "f32")
            .input("links", "vec2i", &links)
            .int("width", x.dims()[1])
            .program(program, &operands, &[0, 1], true);
        self.each(kernel, &result.buffer, updates.layout.len())?;
        Ok(result)
    }
}
