//! Convolutions with unit stride along the rows, by Toom-Cook on the points 0, ±1, ±2, ±½ and infinity.
//!
//! A tile is four outputs, a dilation apart. A row of the filter is cut into *chunks* of four taps, and the last may
//! have a fifth. Only a chunk's first tap reaches the point 0, and only a fifth one infinity. So a tile takes a product
//! for each tap and three for each chunk, rather than four for each tap: about half as many.
//!
//! Each run spreads the weights anew, which costs as much as a few tiles and keeps no second copy of them.

mod transforms;

use core::array::from_fn;
use core::ops::Range;

use super::tile::{Direct, TILE, Tile, plane};
use crate::buffer::{Out, count, filled};
use crate::elementwise::Finish;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, COLUMNS, FloatPanels, Matrix, ROWS, even_step};
use crate::parallel::{self, part};
use crate::strided::{copy_block, fill};
use crate::{Epilogue, Floats, Image, Result, Window};
use transforms::{INFINITY, POINTS, ZERO, gather_outputs, spread_inputs, spread_weights};

/// What spreading the weights costs, in tiles.
const SPREADING: usize = 3;

/// How many spread weights stay in the second-level cache until their product.
const CACHED_WEIGHTS: usize = 48 * 1024;

/// How a row of the filter is cut.
#[derive(Clone, Copy)]
struct Chunks {
    taps: usize,
    /// Empty places ahead of the first tap. One spares the point 0 a product, where it does not cost a chunk.
    lead: usize,
    count: usize,
}

impl Chunks {
    fn new(taps: usize) -> Self {
        Self {
            taps,
            lead: usize::from(taps % TILE >= 2),
            count: (taps - 1).div_ceil(TILE),
        }
    }

    /// The tap at one of the five places of a chunk.
    fn tap(self, chunk: usize, place: usize) -> Option<usize> {
        let tap = (chunk * TILE + place).checked_sub(self.lead)?;
        (tap < self.taps && (place < TILE || chunk + 1 == self.count)).then_some(tap)
    }

    /// Those whose weights at a point are not all zero.
    fn at(self, point: usize) -> Range<usize> {
        match point {
            ZERO => self.lead..self.count,
            INFINITY if self.tap(self.count - 1, TILE).is_some() => self.count - 1..self.count,
            INFINITY => 0..0,
            _ => 0..self.count,
        }
    }

    /// How many products a tile takes at the points ahead of this one.
    fn products_before(self, point: usize) -> usize {
        (0..point).map(|point| self.at(point).len()).sum()
    }
}

/// Whether this method is faster than the direct one, for a filter with one group.
pub fn pays(x: &Image, outputs: usize, window: &Window) -> bool {
    let ([height, width], dilation) = (window.output, window.dilations[1]);
    if window.strides[1] != 1 || window.kernel[1] < 3 || x.channels < 16 || outputs < 16 {
        return false;
    }
    let (lines, sheaf) = (x.batch.saturating_mul(height), TILE * dilation);
    let tiles = width / sheaf * dilation + dilation.min(width % sheaf);
    let tiles = (lines as u64 * tiles as u64).next_multiple_of(ROWS as u64);
    let products = Chunks::new(window.kernel[1]).products_before(POINTS);
    let direct = lines as f64 * width as f64 * window.kernel[1] as f64;
    // A tenth is for the transforms of inputs and outputs.
    (tiles as f64 + SPREADING as f64) * products as f64 * 1.1 < direct
}

/// Takes a filter with one group, for which the method `pays`.
pub fn conv(x: Image, weights: &Matrix, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
    let Matrix { depth, columns, .. } = *weights;
    assert!(
        weights.groups == 1 && depth == window.taps() * x.channels && pays(&x, columns, window),
        "not packed for this"
    );
    let ([height, width], dilation) = (window.output, window.dilations[1]);
    let pixels = count(&[x.batch, height, width])?;
    // The tiles of a *sheaf* interleave, and together cover neighbouring pixels.
    let grid = Window {
        output: [height, width.div_ceil(TILE * dilation)],
        ..*window
    };
    let sheaves = x.batch * height * grid.output[1];
    let unit = if dilation % ROWS == 0 { 1 } else { ROWS };
    let sheaf_step = even_step(sheaves, 8 * ROWS / dilation, unit);
    let bands = sheaves.div_ceil(sheaf_step);
    let threads = parallel::threads_for(pixels.saturating_mul(depth * columns / 2));
    // Tasks that split the outputs each transform the inputs, so that is only for a single band.
    let splits = if bands == 1 { threads } else { 1 };
    let column_step = even_step(columns, columns.div_ceil(splits), 2 * COLUMNS);
    let splits = (columns / column_step).max(1);
    // SAFETY: the tasks cover each sheaf's outputs once, and those that spread weights each panel's.
    unsafe {
        let (result, out) = Floats::uninit(&[pixels, columns])?;
        let finish = Finish::new(epilogue, pixels, columns);
        let zeros = filled(columns.max(x.channels * COLUMNS), 0.0)?;
        let job = Job {
            direct: Direct::new(x, window, weights, &finish, &zeros),
            chunks: Chunks::new(window.kernel[1]),
            grid,
            finish: &finish,
            out,
        };
        let panels = columns.div_ceil(COLUMNS);
        let mut shared = None;
        if bands > 1 {
            let spread = shared
                .insert(Floats::uninit(&[panels, job.spread_panel()])?)
                .1;
            parallel::for_ranges(panels, job.spread_panel() * parallel::TOUCH, &|range| {
                range.for_each(|panel| job.spread(panel, 0..panels, spread.at(0)));
                Ok(())
            })?;
        }
        let spread = shared.as_ref().map(|(_, spread)| *spread);
        parallel::for_each(bands * splits, threads, &|task| {
            let first = task % splits * column_step;
            let is_last = task % splits + 1 == splits;
            let end = if is_last {
                columns
            } else {
                first + column_step
            };
            job.run(part(task / splits, sheaf_step, sheaves), first..end, spread)
        })?;
        Ok(result)
    }
}

struct Job<'a> {
    direct: Direct<'a>,
    chunks: Chunks,
    /// Moves from sheaf to sheaf.
    grid: Window,
    finish: &'a Finish<'a>,
    out: Out,
}

/// Where a tile starts in the result, and how many of its outputs lie in there.
#[derive(Clone, Copy)]
struct Place {
    image: usize,
    at: [usize; 2],
    pixels: usize,
}

impl Job<'_> {
    /// The depth of one product: a chunk's channels, in each row of the filter.
    fn chunk_depth(&self) -> usize {
        self.grid.kernel[0] * self.direct.x.channels
    }

    /// The floats that one panel spreads to.
    fn spread_panel(&self) -> usize {
        self.chunks.products_before(POINTS) * self.chunk_depth() * COLUMNS
    }

    /// Writes one panel's part of `[point, panels, chunks at the point, rows of the filter, channels, COLUMNS]`.
    ///
    /// # Safety
    /// That part must be writable.
    unsafe fn spread(&self, panel: usize, panels: Range<usize>, to: *mut f32) {
        let Direct { weights, zeros, .. } = self.direct;
        let (chunks, [lines, taps]) = (self.chunks, self.grid.kernel);
        let len = self.direct.x.channels * COLUMNS;
        let packed = &weights.data[panel * weights.depth * COLUMNS..];
        for (chunk, line) in (0..chunks.count * lines).map(|at| (at / lines, at % lines)) {
            let source = |place: usize| match chunks.tap(chunk, place) {
                Some(tap) => packed[(line * taps + tap) * len..].as_ptr(),
                None => zeros.as_ptr(),
            };
            let target = |point: usize| {
                let own = chunks.at(point);
                let ahead = chunks.products_before(point) * panels.len();
                let product = ahead + (panel - panels.start) * own.len() + chunk - own.start;
                to.wrapping_add((product * lines + line) * len)
            };
            let pitch = panels.len() * chunks.count * lines * len;
            // SAFETY: a packed tap and the zeros have `len` floats, and the targets are this panel's.
            unsafe {
                spread_weights(from_fn(source), len, target(1), pitch);
                for (point, place) in [(ZERO, 0), (INFINITY, TILE)] {
                    if chunks.at(point).contains(&chunk) {
                        copy_block(source(place), [0, 1], target(point), 0, [1, len]);
                    }
                }
            }
        }
    }

    fn places(&self, sheaves: Range<usize>) -> Vec<Place> {
        let (width, dilation) = (self.direct.window.output[1], self.grid.dilations[1]);
        let mut places = Vec::with_capacity(sheaves.len() * dilation);
        for (image, [y, sheaf]) in sheaves.map(|sheaf| self.grid.locate(sheaf)) {
            let first = sheaf * TILE * dilation;
            places.extend((first..width.min(first + dilation)).map(|x| Place {
                image,
                at: [y, x],
                pixels: (0..TILE).filter(|step| x + step * dilation < width).count(),
            }));
        }
        places
    }

    /// Writes a tile's `[chunks, rows of the filter, channels]` in each point's plane.
    ///
    /// # Safety
    /// They must be writable.
    unsafe fn spread_tile(&self, place: Place, mut to: *mut f32, plane: usize) {
        let Direct {
            x, window, zeros, ..
        } = self.direct;
        // A pixel under none of the tile's windows must not disturb it.
        let covered = self.chunks.taps + place.pixels - 1;
        for chunk in 0..self.chunks.count {
            for line in 0..window.kernel[0] {
                let y = window.input(0, place.at[0], line);
                let pixels = from_fn(|pixel| {
                    let tap = (chunk * TILE + pixel).wrapping_sub(self.chunks.lead);
                    let at = [y, window.input(1, place.at[1], tap)];
                    match tap < covered {
                        true => x.pixel(place.image, at, zeros.as_ptr()),
                        false => zeros.as_ptr(),
                    }
                });
                // SAFETY: each is a pixel or as many zeros.
                unsafe { spread_inputs(&pixels, x.channels, to, plane) };
                to = to.wrapping_add(x.channels);
            }
        }
    }

    /// `shared` holds all spread weights, and then the task must have all columns.
    ///
    /// # Safety
    /// These sheaves and channels of the result, at least a vector and starting with a panel, must be this thread's.
    unsafe fn run(
        &self,
        sheaves: Range<usize>,
        columns: Range<usize>,
        shared: Option<Out>,
    ) -> Result<()> {
        let places = self.places(sheaves);
        let (tiles, outputs) = (places.len(), columns.len());
        let depth = self.chunks.count * self.chunk_depth();
        let input_plane = plane(count(&[tiles, depth])?);
        let output_plane = plane(tiles * outputs);
        let panel_step = match shared {
            Some(_) => outputs.div_ceil(COLUMNS),
            None => (CACHED_WEIGHTS / self.spread_panel()).max(1),
        };
        // SAFETY: each plane has a row for every tile, which one stage writes before the next reads it.
        unsafe {
            let (_inputs, inputs) = Floats::uninit(&[POINTS, input_plane])?;
            let (_products, products) = Floats::uninit(&[POINTS, output_plane])?;
            let own_panels = if shared.is_some() { 0 } else { panel_step };
            let (_own, own) = Floats::uninit(&[own_panels, self.spread_panel()])?;
            for (row, &place) in places.iter().enumerate() {
                self.spread_tile(place, inputs.at(row * depth), input_plane);
            }

            let table = table_of_rows(inputs.0, depth as isize, tiles);
            for first in (0..outputs).step_by(panel_step * COLUMNS) {
                let width = (panel_step * COLUMNS).min(outputs - first);
                let first_panel = (columns.start + first) / COLUMNS;
                let panels = first_panel..first_panel + width.div_ceil(COLUMNS);
                if shared.is_none() {
                    let all = panels.clone();
                    all.for_each(|panel| self.spread(panel, panels.clone(), own.0));
                }
                let mut weights = shared.unwrap_or(own).0;
                for point in 0..POINTS {
                    let chunks = self.chunks.at(point);
                    let run = chunks.len() * self.chunk_depth();
                    let to = products.at(point * output_plane + first);
                    if run > 0 {
                        FloatPanels(weights).multiply(&Block {
                            offset: point * input_plane + chunks.start * self.chunk_depth(),
                            ..Block::plain(&table, [tiles, run, width], to, outputs)
                        });
                    } else if first == 0 {
                        fill(to, tiles * outputs, 0.0);
                    }
                    weights = weights.add(panels.len() * run * COLUMNS);
                }
            }
            self.store(&places, columns, (products, output_plane))
        }
    }

    /// Turns the products of whole sheaves into results.
    ///
    /// # Safety
    /// As `run`, and each point's plane must hold these columns for each place.
    unsafe fn store(
        &self,
        places: &[Place],
        columns: Range<usize>,
        (products, plane): (Out, usize),
    ) -> Result<()> {
        let ([height, width], dilation) = (self.direct.window.output, self.grid.dilations[1]);
        let pitch = self.direct.weights.columns;
        let pixel = |Place { image, at, .. }: &Place| (image * height + at[0]) * width + at[1];
        let bias = &self.direct.bias[columns.clone()];
        let mut written = 0;
        // SAFETY: the caller's promise.
        unsafe {
            for (row, place) in places.iter().enumerate() {
                let tile = Tile {
                    to: self.out.at(pixel(place) * pitch + columns.start),
                    steps: [0, dilation * pitch],
                    size: [1, place.pixels],
                    channels: columns.len(),
                };
                gather_outputs((products.at(row * columns.len()), plane), bias, &tile);
                self.direct
                    .mend(&tile, place.image, place.at, columns.start)?;
                written += place.pixels;
            }
            let first = pixel(&places[0]);
            self.finish.apply(self.out, first..first + written, columns);
        }
        Ok(())
    }
}
