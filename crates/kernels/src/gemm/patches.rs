//! The left side of a product, as tables of pointers into an image: a convolution copies nothing.

use core::array::from_fn;
use core::ops::Range;

use super::ROWS;
use crate::buffer::{count, filled};
use crate::{Image, OutOfMemory, Result, Window};

/// For each tile of `ROWS` rows, and each tap: where the rows' values start. A short last tile repeats its last row.
pub type Table = Vec<[*const f32; ROWS]>;

/// Rows that lie `pitch` apart, with one tap.
pub fn table_of_rows(first: *const f32, pitch: isize, rows: usize) -> Table {
    let row = |row: usize| first.wrapping_offset(row.min(rows - 1) as isize * pitch);
    (0..rows.div_ceil(ROWS))
        .map(|tile| from_fn(|at| row(tile * ROWS + at)))
        .collect()
}

/// One row for each output pixel, made of `run` values under each tap of the window.
pub struct Patches<'a> {
    image: Image<'a>,
    window: Window,
    /// What taps in the padding read. It is a whole pixel, so that a group's offset applies to it too.
    zeros: Vec<f32>,
    /// The output columns whose windows reach past neither side.
    inner: Range<usize>,
    pub rows: usize,
    pub taps: usize,
    pub run: usize,
}

impl<'a> Patches<'a> {
    pub fn new(image: Image<'a>, window: &Window, groups: usize) -> Result<Self> {
        let (mut window, mut run) = (*window, image.channels / groups);
        let is_dense = groups == 1 && image.steps[2] == image.channels;
        if is_dense && window.dilations[1] == 1 && stays_inside(&image, &window) {
            // The taps of one line are neighbours in memory, so they count as one.
            run *= core::mem::replace(&mut window.kernel[1], 1);
        }
        let rows = count(&[image.batch, window.output[0], window.output[1]])?;
        let zeros = filled(
            if window == Window::pointwise(image.size) && image.is_evenly_spaced() {
                0
            } else {
                run.max(image.channels)
            },
            0.0,
        )?;
        Ok(Self {
            image,
            window,
            zeros,
            inner: window.inner_columns(image.size[1]),
            rows,
            taps: window.taps(),
            run,
        })
    }

    /// For an image in which other bits than those of zero stand for it.
    pub fn padded_with(mut self, padding: f32) -> Self {
        self.zeros.fill(padding);
        self
    }

    pub fn of_rows(data: &'a [f32], depth: usize) -> Result<Self> {
        let image = Image::of_rows(data, depth);
        Self::new(image, &Window::pointwise(image.size), 1)
    }

    #[inline(never)]
    pub fn table(&self, rows: Range<usize>) -> Result<Table> {
        let Self { image, window, .. } = self;
        if self.zeros.is_empty() {
            let first = image.data[rows.start * image.steps[2]..].as_ptr();
            return Ok(table_of_rows(first, image.steps[2] as isize, rows.len()));
        }
        let mut table = Table::new();
        table
            .try_reserve_exact(count(&[rows.len().div_ceil(ROWS), self.taps])?)
            .map_err(|_| OutOfMemory)?;
        let (mut pixel, mut first) = (window.locate(rows.start), rows.start);
        while first < rows.end {
            let (index, [y, x]) = pixel;
            // Away from the sides, the tiles of a line differ only by how far along they lie.
            let clear = if x >= self.inner.start {
                self.inner.end.saturating_sub(x)
            } else {
                0
            };
            let tiles = clear.min(rows.end - first) / ROWS;
            if tiles > 0 {
                self.along_line(&mut table, index, [y, x], tiles);
                pixel.1[1] += tiles * ROWS - 1;
                pixel = window.next(pixel);
            } else {
                let pixels: [_; ROWS] = from_fn(|row| {
                    let next = if first + row + 1 < rows.end {
                        window.next(pixel)
                    } else {
                        pixel
                    };
                    core::mem::replace(&mut pixel, next)
                });
                for down in 0..window.kernel[0] {
                    for across in 0..window.kernel[1] {
                        let under = |[y, x]: [usize; 2]| {
                            [window.input(0, y, down), window.input(1, x, across)]
                        };
                        table.push(
                            pixels.map(|(index, at)| {
                                image.pixel(index, under(at), self.zeros.as_ptr())
                            }),
                        );
                    }
                }
            }
            first += tiles.max(1) * ROWS;
        }
        Ok(table)
    }

    /// Appends tiles whose windows reach past neither side of the image, from the output pixel `[y, x]` on.
    fn along_line(&self, table: &mut Table, index: usize, [y, x]: [usize; 2], tiles: usize) {
        let Self { image, window, .. } = self;
        let (start, zeros) = (table.len(), self.zeros.as_ptr());
        table.resize(start + tiles * self.taps, [zeros; ROWS]);
        let step = window.strides[1].wrapping_mul(image.steps[2]);
        for (down, across) in
            (0..window.kernel[0]).flat_map(|down| (0..window.kernel[1]).map(move |at| (down, at)))
        {
            let first = image.pixel(
                index,
                [window.input(0, y, down), window.input(1, x, across)],
                zeros,
            );
            if first != zeros {
                let mut entry: [_; ROWS] = from_fn(|row| first.wrapping_add(row * step));
                for tile in 0..tiles {
                    table[start + tile * self.taps + down * window.kernel[1] + across] = entry;
                    entry = entry.map(|row| row.wrapping_add(ROWS * step));
                }
            }
        }
    }
}

/// Whether no tap lies to the left or right of the image.
pub fn stays_inside(image: &Image, window: &Window) -> bool {
    window.before[1] == 0 && window.reach(1, window.output[1]) <= image.size[1]
}
