//! 3×3 convolutions by Winograd's F(4×4, 3×3), on the points 0, ±1, ±2 and infinity: a quarter of the multiplications,
//! for four times the weights.

use core::array::from_fn;
use core::ops::Range;

use crate::buffer::{Out, count, filled};
use crate::elementwise::Finish;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, COLUMNS, Matrix, Panels, ROWS, even_step};
use crate::parallel::{self, part};
use crate::simd::{F32x4, LANES};
use crate::{Epilogue, Floats, Image, Result, Window};

/// The side of a tile of outputs, and of the inputs under it.
const TILE: usize = 4;
const SPAN: usize = 6;
const POINTS: usize = SPAN * SPAN;

/// With few channels the transforms cost more than they save. With very many, the image is as a rule so small that
/// reading the larger weights does.
pub fn pays(inputs: usize, outputs: usize) -> bool {
    inputs >= 16 && outputs >= 8 && inputs.saturating_mul(outputs) <= 256 * 256
}

/// One group of weights for each point.
pub struct Winograd(Matrix);

#[inline(always)]
fn times(x: F32x4, factor: f32, addend: F32x4) -> F32x4 {
    x.mul_add(F32x4::splat(factor), addend)
}

#[inline(always)]
fn spread_weights([a, b, c]: [F32x4; 3]) -> [F32x4; SPAN] {
    let by = |x: F32x4, factor: f32| x * F32x4::splat(factor);
    let (ones, twos) = (a + c, a + by(c, 4.0));
    let (sixth, small) = (-1.0 / 6.0, 1.0 / 24.0);
    [by(a, 0.25), by(ones + b, sixth), by(ones - b, sixth), by(twos + (b + b), small), by(twos - (b + b), small), c]
}

#[inline(always)]
fn spread_inputs([a, b, c, d, e, f]: [F32x4; SPAN]) -> [F32x4; SPAN] {
    let (even_ones, odd_ones) = (times(c, -4.0, e), times(b, -4.0, d));
    let (even_twos, odd_twos) = (e - c, d - b);
    let twice = odd_twos + odd_twos;
    let (first, last) = (times(c - a, -4.0, even_twos), times(odd_twos, -4.0, f - d));
    [first, even_ones + odd_ones, even_ones - odd_ones, even_twos + twice, even_twos - twice, last]
}

#[inline(always)]
fn gather_outputs([a, b, c, d, e, f]: [F32x4; SPAN]) -> [F32x4; TILE] {
    let (even_ones, odd_ones, even_twos, odd_twos) = (b + c, b - c, d + e, d - e);
    let last = times(odd_twos, 8.0, odd_ones + f);
    [a + even_ones + even_twos, times(odd_twos, 2.0, odd_ones), times(even_twos, 4.0, even_ones), last]
}

/// The starts of vectors that cover `len` floats, at least four: the last overlaps the one before it.
#[inline(always)]
fn vectors(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(move |index| (index * LANES).min(len - LANES))
}

/// Room for `len` floats in an odd number of cache lines, so that the points' planes do not evict each other.
fn plane(len: usize) -> usize {
    (len.div_ceil(16) | 1) * 16
}

impl Winograd {
    /// From a packed 3×3 filter with one group.
    pub fn new(direct: &Matrix) -> Result<Self> {
        let (depth, columns) = (direct.depth / 9, direct.columns);
        assert!(direct.groups == 1 && direct.depth == depth * 9 && depth >= LANES && columns >= COLUMNS);
        let (panels, panel) = (columns.div_ceil(COLUMNS), depth * COLUMNS);
        // SAFETY: a packed panel is nine taps of `panel` floats, and each vector of a tap gives one at every point.
        unsafe {
            let (data, out) = Floats::uninit(&[POINTS, panels, panel])?;
            parallel::for_ranges(panels, panel * POINTS * parallel::TOUCH, &|range| {
                for (index, at) in range.flat_map(|index| (0..panel).step_by(LANES).map(move |at| (index, at))) {
                    let tap = |tap: usize| F32x4::load(direct.data.as_ptr().add((index * 9 + tap) * panel + at));
                    let lines = [0, 1, 2].map(|x| spread_weights([0, 1, 2].map(|y| tap(y * 3 + x))));
                    for y in 0..SPAN {
                        for (x, value) in spread_weights(lines.map(|line| line[y])).into_iter().enumerate() {
                            value.store(out.at(((y * SPAN + x) * panels + index) * panel + at));
                        }
                    }
                }
                Ok(())
            })?;
            Ok(Self(Matrix { data, groups: POINTS, depth, columns }))
        }
    }

    pub fn conv(&self, x: Image, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        let Matrix { depth, columns, .. } = self.0;
        assert!(x.channels == depth && window.strides == [1, 1] && window.dilations == [1, 1], "not packed for this");
        let pixels = count(&[x.batch, window.output[0], window.output[1]])?;
        let grid = Window { strides: [TILE; 2], output: window.output.map(|size| size.div_ceil(TILE)), ..*window };
        let tiles = x.batch * grid.output[0] * grid.output[1];
        let threads = parallel::threads_for(tiles.saturating_mul(POINTS * depth * columns));
        // Enough tiles to make reading the weights worth while, and few enough to stay in the second-level cache.
        let tile_step = even_step(tiles, (2048 / (depth + columns)).clamp(4 * ROWS, 8 * ROWS), ROWS);
        let bands = tiles.div_ceil(tile_step);
        // Tasks that split the outputs each transform the inputs, so that is only for images with few tiles.
        let splits = if bands < 2 * threads && !bands.is_multiple_of(threads) { threads } else { 1 };
        let column_step = even_step(columns, columns.div_ceil(splits), 2 * COLUMNS);
        let splits = (columns / column_step).max(1);
        // SAFETY: the tasks cover each tile's outputs once.
        unsafe {
            let (result, out) = Floats::uninit(&[pixels, columns])?;
            let (finish, zeros) = (Finish::new(epilogue, pixels, columns), filled(depth.max(columns), 0.0)?);
            let job = Job { weights: &self.0, x, grid, size: window.output, zeros, finish, out };
            parallel::for_each(bands * splits, threads, &|task| {
                let first = task % splits * column_step;
                let end = if task % splits + 1 == splits { columns } else { first + column_step };
                job.run(part(task / splits, tile_step, tiles), first..end)
            })?;
            Ok(result)
        }
    }
}

struct Job<'a> {
    weights: &'a Matrix,
    x: Image<'a>,
    /// Moves from tile to tile.
    grid: Window,
    /// Of the output.
    size: [usize; 2],
    /// A pixel of padding, or the bias when there is none.
    zeros: Vec<f32>,
    finish: Finish<'a>,
    out: Out,
}

impl Job<'_> {
    /// # Safety
    /// These tiles and channels of the result, at least four and starting with a panel, must be this thread's alone.
    unsafe fn run(&self, tiles: Range<usize>, columns: Range<usize>) -> Result<()> {
        let Self { weights, x, grid, size: [height, width], .. } = *self;
        let (depth, outputs) = (weights.depth, columns.len());
        let (input_plane, output_plane) = (plane(tiles.len() * depth), plane(tiles.len() * outputs));
        // SAFETY: each plane has a row for every tile, which one stage writes before the next reads it.
        unsafe {
            let (_inputs, inputs) = Floats::uninit(&[POINTS, input_plane])?;
            let (_products, products) = Floats::uninit(&[POINTS, output_plane])?;
            for (row, (image, [down, across])) in tiles.clone().map(|tile| grid.locate(tile)).enumerate() {
                let position = |dy, dx| [grid.input(0, down, dy), grid.input(1, across, dx)];
                let pixels = from_fn(|dx| from_fn(|dy| x.pixel(image, position(dy, dx), self.zeros.as_ptr())));
                transform_inputs(&pixels, depth, inputs.at(row * depth), input_plane);
            }
            let table = table_of_rows(inputs.0, depth as isize, tiles.len());
            for group in 0..POINTS {
                let block = Block::plain(&table, [tiles.len(), depth, 0], products.at(group * output_plane), outputs);
                weights.multiply(&Block { offset: group * input_plane, group, columns: columns.clone(), ..block })?;
            }
            let bias = &self.finish.bias.unwrap_or(&self.zeros)[columns.clone()];
            let mut unfinished = 0;
            for (row, (image, [down, across])) in tiles.clone().map(|tile| grid.locate(tile)).enumerate() {
                let (lines, pixels) = (part(down, TILE, height), part(across, TILE, width));
                let line = |y: usize| (image * height + y) * width;
                let to = self.out.at((line(lines.start) + pixels.start) * weights.columns + columns.start);
                let steps = [width * weights.columns, weights.columns];
                transform_outputs(
                    (products.at(row * outputs), output_plane),
                    bias,
                    to,
                    steps,
                    [lines.len(), pixels.len()],
                );
                // The epilogue takes the tiles of one line together.
                unfinished += pixels.len();
                if pixels.end == width || row + 1 == tiles.len() {
                    for end in lines.map(|y| line(y) + pixels.end) {
                        self.finish.apply(self.out, end - unfinished..end, columns.clone());
                    }
                    unfinished = 0;
                }
            }
        }
        Ok(())
    }
}

/// `pixels` holds a tile's columns.
///
/// # Safety
/// Each pixel must have `channels` floats, at least four, and as many must be writable in each point's plane.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn transform_inputs(pixels: &[[*const f32; SPAN]; SPAN], channels: usize, to: *mut f32, plane: usize) {
    let mut halfway = [[F32x4::zero(); SPAN]; SPAN];
    for at in vectors(channels) {
        // SAFETY: four channels from `at` on exist.
        unsafe {
            for (column, pixels) in halfway.iter_mut().zip(pixels) {
                *column = spread_inputs(pixels.map(|pixel| F32x4::load(pixel.add(at))));
            }
            let mut to = to.add(at);
            for y in 0..SPAN {
                for value in spread_inputs(from_fn(|x| halfway[x][y])) {
                    value.store(to);
                    to = to.wrapping_add(plane);
                }
            }
        }
    }
}

/// Writes the first `[lines, pixels]` of a tile, `steps` apart.
///
/// # Safety
/// Each point's plane and each of those pixels must have as many floats as the bias, at least four.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn transform_outputs(
    (from, plane): (*mut f32, usize),
    bias: &[f32],
    to: *mut f32,
    steps: [usize; 2],
    [lines, pixels]: [usize; 2],
) {
    let mut halfway = [[F32x4::zero(); TILE]; SPAN];
    for at in vectors(bias.len()) {
        // SAFETY: four channels from `at` on exist.
        unsafe {
            for (x, column) in halfway.iter_mut().enumerate() {
                *column = gather_outputs(from_fn(|y| F32x4::load(from.add((y * SPAN + x) * plane + at))));
            }
            let bias = F32x4::load(bias.as_ptr().add(at));
            for y in (0..TILE).filter(|&y| y < lines) {
                for (x, value) in gather_outputs(from_fn(|x| halfway[x][y])).into_iter().enumerate() {
                    if x < pixels {
                        (value + bias).store(to.add(y * steps[0] + x * steps[1] + at));
                    }
                }
            }
        }
    }
}
