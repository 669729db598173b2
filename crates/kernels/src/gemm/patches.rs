//! The left side of a product, as tables of pointers into an image: a convolution copies nothing.

use core::hint::select_unpredictable;
use core::ops::Range;
use core::ptr::with_exposed_provenance;

use super::ROWS;
use crate::buffer::{count, filled};
use crate::{Image, OutOfMemory, Result, Window};

/// For each tile of `ROWS` rows, and each tap: where the rows' values start. A short last tile repeats its last row.
pub type Table = Vec<[*const f32; ROWS]>;

/// Rows that lie `pitch` apart, with one tap.
pub fn table_of_rows(first: *const f32, pitch: isize, rows: usize) -> Table {
    let row = |row: usize| first.wrapping_offset(row.min(rows - 1) as isize * pitch);
    (0..rows.div_ceil(ROWS)).map(|tile| core::array::from_fn(|at| row(tile * ROWS + at))).collect()
}

/// One row for each output pixel, made of `run` values under each tap of the window.
pub struct Patches<'a> {
    image: Image<'a>,
    window: Window,
    /// What taps in the padding read. It is a whole pixel, so that a group's offset applies to it too.
    zeros: Vec<f32>,
    pub rows: usize,
    pub taps: usize,
    pub run: usize,
}

impl<'a> Patches<'a> {
    pub fn new(image: Image<'a>, window: &Window, groups: usize) -> Result<Self> {
        let (mut window, mut run) = (*window, image.channels / groups);
        if groups == 1 && window.dilations[1] == 1 && stays_inside(&image, &window) {
            // The taps of one line are neighbours in memory, so they count as one.
            run *= core::mem::replace(&mut window.kernel[1], 1);
        }
        let rows = count(&[image.batch, window.output[0], window.output[1]])?;
        let zeros = filled(if window == Window::pointwise(image.size) { 0 } else { run.max(image.channels) }, 0.0)?;
        Ok(Self { image, window, zeros, rows, taps: window.taps(), run })
    }

    pub fn of_rows(data: &'a [f32], depth: usize) -> Result<Self> {
        let image = Image::of_rows(data, depth);
        Self::new(image, &Window::pointwise(image.size), 1)
    }

    #[inline(never)]
    pub fn table(&self, rows: Range<usize>) -> Result<Table> {
        let Self { image, window, .. } = self;
        if self.zeros.is_empty() {
            let first = image.data[rows.start * image.channels..].as_ptr();
            return Ok(table_of_rows(first, image.channels as isize, rows.len()));
        }
        let mut table = Table::new();
        table.try_reserve_exact(count(&[rows.len().div_ceil(ROWS), self.taps])?).map_err(|_| OutOfMemory)?;
        let ([height, width], pixel) = (image.size, image.channels * size_of::<f32>());
        // Addresses are plain numbers here, and there is no branch for each, so that a tile's are made as one vector.
        let (data, zeros) = (image.data.as_ptr().expose_provenance(), self.zeros.as_ptr().expose_provenance());
        let (mut index, [mut y, mut x]) = window.locate(rows.start);
        for first in rows.clone().step_by(ROWS) {
            let [mut tops, mut lefts, mut corners] = [[0; ROWS]; 3];
            for row in 0..ROWS {
                (tops[row], lefts[row]) = (window.input(0, y, 0), window.input(1, x, 0));
                let position = (index * height).wrapping_add(tops[row]).wrapping_mul(width).wrapping_add(lefts[row]);
                corners[row] = data.wrapping_add(position.wrapping_mul(pixel));
                x += usize::from(first + row + 1 < rows.end);
                if x == window.output[1] {
                    (index, y, x) = if y + 1 == window.output[0] { (index + 1, 0, 0) } else { (index, y + 1, 0) };
                }
            }
            for down in (0..window.kernel[0]).map(|tap| tap.wrapping_mul(window.dilations[0])) {
                table.extend((0..window.kernel[1]).map(|tap| tap.wrapping_mul(window.dilations[1])).map(|across| {
                    let distance = down.wrapping_mul(width).wrapping_add(across).wrapping_mul(pixel);
                    core::array::from_fn(|row| {
                        let inside =
                            (tops[row].wrapping_add(down) < height) & (lefts[row].wrapping_add(across) < width);
                        with_exposed_provenance(select_unpredictable(
                            inside,
                            corners[row].wrapping_add(distance),
                            zeros,
                        ))
                    })
                }));
            }
        }
        Ok(table)
    }
}

/// The width of the input that the window covers, padding included.
pub fn reach(window: &Window) -> usize {
    let last = (window.output[1] - 1).saturating_mul(window.strides[1]);
    last.saturating_add((window.kernel[1] - 1).saturating_mul(window.dilations[1])).saturating_add(1)
}

/// Whether no tap lies to the left or right of the image.
pub fn stays_inside(image: &Image, window: &Window) -> bool {
    window.before[1] == 0 && reach(window) <= image.size[1]
}
