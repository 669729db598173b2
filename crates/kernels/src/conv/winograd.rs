//! 3×3 convolutions by Winograd's F(4×4, 3×3), on the points 0, ±1, ±2 and infinity: a quarter of the multiplications,
//! for four times the weights.

use core::array::from_fn;
use core::mem::MaybeUninit;
use core::ops::Range;

use super::tile::{Direct, TILE, Tile, plane};
use crate::buffer::{Out, count, filled};
use crate::elementwise::Finish;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, COLUMNS, Matrix, Panels, ROWS, even_step};
use crate::parallel::{self, part};
use crate::simd::{F32s, LANES, constants};
use crate::{Epilogue, Floats, Image, Result, Window};

/// The side of the inputs under a tile.
const SPAN: usize = 6;
const POINTS: usize = SPAN * SPAN;

/// With few channels the transforms cost more than they save. With very many, the image is as a rule so small that
/// reading the larger weights does.
pub fn pays(inputs: usize, outputs: usize) -> bool {
    inputs >= 16 && outputs >= 8 && inputs.saturating_mul(outputs) <= 256 * 256
}

pub struct Winograd {
    /// One group of weights for each point.
    spread: Matrix,
    direct: Matrix,
}

#[inline(always)]
fn spread_weights([a, b, c]: [F32s; 3]) -> [F32s; SPAN] {
    let by = |x: F32s, factor: f32| x * F32s::splat(factor);
    let (ones, twos) = (a + c, a + by(c, 4.0));
    let (sixth, small) = (-1.0 / 6.0, 1.0 / 24.0);
    [
        by(a, 0.25),
        by(ones + b, sixth),
        by(ones - b, sixth),
        by(twos + (b + b), small),
        by(twos - (b + b), small),
        c,
    ]
}

#[inline(always)]
fn spread_inputs(
    [a, b, c, d, e, f]: [F32s; SPAN],
    [minus_four, two, minus_two]: [F32s; 3],
) -> [F32s; SPAN] {
    let (even_ones, odd_ones) = (c.mul_add(minus_four, e), b.mul_add(minus_four, d));
    let (even_twos, odd_twos) = (e - c, d - b);
    [
        (c - a).mul_add(minus_four, even_twos),
        even_ones + odd_ones,
        even_ones - odd_ones,
        odd_twos.mul_add(two, even_twos),
        odd_twos.mul_add(minus_two, even_twos),
        odd_twos.mul_add(minus_four, f - d),
    ]
}

#[inline(always)]
fn gather_outputs([a, b, c, d, e, f]: [F32s; SPAN], [two, four, eight]: [F32s; 3]) -> [F32s; TILE] {
    let (even_ones, odd_ones, even_twos, odd_twos) = (b + c, b - c, d + e, d - e);
    let last = odd_twos.mul_add(eight, odd_ones + f);
    [
        a + even_ones + even_twos,
        odd_twos.mul_add(two, odd_ones),
        even_twos.mul_add(four, even_ones),
        last,
    ]
}

/// Channels that go through one direction of a transform together, so that each step uses whole cache lines.
const BAND: usize = 64;

/// A tile between the two directions: `[y, x, BAND]`.
type Halfway = MaybeUninit<[[F32s; BAND / LANES]; POINTS]>;

/// The starts and lengths of bands of whole vectors that cover `len` floats, at least a vector. The last may overlap.
#[inline(always)]
fn bands(len: usize) -> impl Iterator<Item = (usize, usize)> {
    let whole = len / LANES * LANES;
    let start = move |first: usize| {
        if first < whole {
            (first, BAND.min(whole - first))
        } else {
            (len - LANES, LANES)
        }
    };
    (0..whole.div_ceil(BAND) + usize::from(whole < len)).map(move |band| start(band * BAND))
}

impl Winograd {
    /// From a packed 3×3 filter with one group.
    pub fn new(direct: Matrix) -> Result<Self> {
        let (depth, columns) = (direct.depth / 9, direct.columns);
        assert!(
            direct.groups == 1 && direct.depth == depth * 9 && depth >= LANES && columns >= LANES
        );
        let (panels, panel) = (columns.div_ceil(COLUMNS), depth * COLUMNS);
        // SAFETY: a packed panel is nine taps of `panel` floats, and each vector of a tap gives one at every point.
        unsafe {
            let (data, out) = Floats::uninit(&[POINTS, panels, panel])?;
            parallel::for_ranges(panels, panel * POINTS * parallel::TOUCH, &|range| {
                for (index, at) in
                    range.flat_map(|index| (0..panel).step_by(LANES).map(move |at| (index, at)))
                {
                    let tap = |tap: usize| {
                        F32s::load(direct.data.as_ptr().add((index * 9 + tap) * panel + at))
                    };
                    let lines =
                        [0, 1, 2].map(|x| spread_weights([0, 1, 2].map(|y| tap(y * 3 + x))));
                    for y in 0..SPAN {
                        for (x, value) in spread_weights(lines.map(|line| line[y]))
                            .into_iter()
                            .enumerate()
                        {
                            value.store(out.at(((y * SPAN + x) * panels + index) * panel + at));
                        }
                    }
                }
                Ok(())
            })?;
            Ok(Self {
                spread: Matrix {
                    data,
                    groups: POINTS,
                    depth,
                    columns,
                },
                direct,
            })
        }
    }

    pub fn conv(&self, x: Image, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        let Matrix { depth, columns, .. } = self.spread;
        assert!(
            x.channels == depth && window.strides == [1, 1] && window.dilations == [1, 1],
            "not packed for this"
        );
        let pixels = count(&[x.batch, window.output[0], window.output[1]])?;
        let grid = Window {
            strides: [TILE; 2],
            output: window.output.map(|size| size.div_ceil(TILE)),
            ..*window
        };
        let tiles = x.batch * grid.output[0] * grid.output[1];
        let threads = parallel::threads_for(tiles.saturating_mul(POINTS * depth * columns));
        // Enough tiles to make reading the weights worth while, and few enough to stay in the second-level cache.
        let tile_step = even_step(
            tiles,
            (2048 / (depth + columns)).clamp(4 * ROWS, 8 * ROWS),
            ROWS,
        );
        let bands = tiles.div_ceil(tile_step);
        // Tasks that split the outputs each transform the inputs, so that is only for images with few tiles.
        let splits = if bands < 2 * threads && !bands.is_multiple_of(threads) {
            threads
        } else {
            1
        };
        let column_step = even_step(columns, columns.div_ceil(splits), 2 * COLUMNS);
        let splits = (columns / column_step).max(1);
        // SAFETY: the tasks cover each tile's outputs once.
        unsafe {
            let (result, out) = Floats::uninit(&[pixels, columns])?;
            let (finish, zeros) = (
                Finish::new(epilogue, pixels, columns),
                filled(depth.max(columns), 0.0)?,
            );
            let job = Job {
                weights: &self.spread,
                direct: Direct::new(x, window, &self.direct, &finish, &zeros),
                grid,
                finish: &finish,
                out,
            };
            parallel::for_each(bands * splits, threads, &|task| {
                let first = task % splits * column_step;
                let end = if task % splits + 1 == splits {
                    columns
                } else {
                    first + column_step
                };
                job.run(part(task / splits, tile_step, tiles), first..end)
            })?;
            Ok(result)
        }
    }
}

struct Job<'a> {
    weights: &'a Matrix,
    direct: Direct<'a>,
    /// Moves from tile to tile.
    grid: Window,
    finish: &'a Finish<'a>,
    out: Out,
}

impl Job<'_> {
    /// # Safety
    /// These tiles and channels of the result, at least a vector and starting with a panel, must be this thread's alone.
    unsafe fn run(&self, tiles: Range<usize>, columns: Range<usize>) -> Result<()> {
        let Self { weights, grid, .. } = *self;
        let Direct { x, zeros, .. } = self.direct;
        let [height, width] = self.direct.window.output;
        let (depth, outputs) = (weights.depth, columns.len());
        let (input_plane, output_plane) =
            (plane(tiles.len() * depth), plane(tiles.len() * outputs));
        // SAFETY: each plane has a row for every tile, which one stage writes before the next reads it.
        unsafe {
            let (_inputs, inputs) = Floats::uninit(&[POINTS, input_plane])?;
            let (_products, products) = Floats::uninit(&[POINTS, output_plane])?;
            for (row, (image, [down, across])) in
                tiles.clone().map(|tile| grid.locate(tile)).enumerate()
            {
                let position = |dy, dx| [grid.input(0, down, dy), grid.input(1, across, dx)];
                let pixels =
                    from_fn(|dx| from_fn(|dy| x.pixel(image, position(dy, dx), zeros.as_ptr())));
                transform_inputs(&pixels, depth, inputs.at(row * depth), input_plane);
            }
            let table = table_of_rows(inputs.0, depth as isize, tiles.len());
            for group in 0..POINTS {
                let block = Block::plain(
                    &table,
                    [tiles.len(), depth, 0],
                    products.at(group * output_plane),
                    outputs,
                );
                weights.multiply(&Block {
                    offset: group * input_plane,
                    group,
                    columns: columns.clone(),
                    ..block
                })?;
            }
            let bias = &self.direct.bias[columns.clone()];
            let mut unfinished = 0;
            for (row, (image, [down, across])) in
                tiles.clone().map(|tile| grid.locate(tile)).enumerate()
            {
                let (lines, pixels) = (part(down, TILE, height), part(across, TILE, width));
                let line = |y: usize| (image * height + y) * width;
                let to = self
                    .out
                    .at((line(lines.start) + pixels.start) * weights.columns + columns.start);
                let steps = [width * weights.columns, weights.columns];
                let tile = Tile {
                    to,
                    steps,
                    size: [lines.len(), pixels.len()],
                    channels: outputs,
                };
                transform_outputs((products.at(row * outputs), output_plane), bias, &tile);
                self.direct
                    .mend(&tile, image, [lines.start, pixels.start], columns.start)?;
                // The epilogue takes the tiles of one line together.
                unfinished += pixels.len();
                if pixels.end == width || row + 1 == tiles.len() {
                    for end in lines.map(|y| line(y) + pixels.end) {
                        self.finish
                            .apply(self.out, end - unfinished..end, columns.clone());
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
/// Each pixel must have `channels` floats, at least a vector, and as many must be writable in each point's plane.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn transform_inputs(
    pixels: &[[*const f32; SPAN]; SPAN],
    channels: usize,
    to: *mut f32,
    plane: usize,
) {
    let (mut halfway, factors) = (Halfway::uninit(), constants(&[-4.0, 2.0, -2.0]));
    let halfway = halfway.as_mut_ptr().cast::<f32>();
    for (first, len) in bands(channels) {
        // SAFETY: the band's channels exist, and the first loop writes all that the second reads.
        unsafe {
            for (x, column) in pixels.iter().enumerate() {
                let (column, halfway) =
                    (column.map(|pixel| pixel.add(first)), halfway.add(x * BAND));
                for at in (0..len).step_by(LANES) {
                    let values =
                        spread_inputs(column.map(|pixel| F32s::load(pixel.add(at))), factors);
                    (0..SPAN).for_each(|y| values[y].store(halfway.add(at).add(y * SPAN * BAND)));
                }
            }
            for y in 0..SPAN {
                let (halfway, to) = (
                    halfway.add(y * SPAN * BAND),
                    to.add(y * SPAN * plane + first),
                );
                for at in (0..len).step_by(LANES) {
                    let values = spread_inputs(
                        from_fn(|x| F32s::load(halfway.add(at).add(x * BAND))),
                        factors,
                    );
                    (0..SPAN).for_each(|x| values[x].store(to.add(x * plane + at)));
                }
            }
        }
    }
}

/// # Safety
/// Each point's plane and each pixel of the tile must have as many floats as the bias, at least a vector.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn transform_outputs((from, plane): (*mut f32, usize), bias: &[f32], tile: &Tile) {
    let &Tile {
        to,
        steps,
        size: [lines, pixels],
        ..
    } = tile;
    let (mut halfway, factors) = (Halfway::uninit(), constants(&[2.0, 4.0, 8.0]));
    let halfway = halfway.as_mut_ptr().cast::<f32>();
    for (first, len) in bands(bias.len()) {
        // SAFETY: the band's channels exist, and the first loop writes all that the second reads.
        unsafe {
            for x in 0..SPAN {
                let (from, halfway) = (from.add(x * plane + first), halfway.add(x * BAND));
                for at in (0..len).step_by(LANES) {
                    let values = gather_outputs(
                        from_fn(|y| F32s::load(from.add(y * SPAN * plane + at))),
                        factors,
                    );
                    (0..TILE).for_each(|y| values[y].store(halfway.add(at).add(y * SPAN * BAND)));
                }
            }
            for y in 0..lines {
                let (halfway, to) = (halfway.add(y * SPAN * BAND), to.add(y * steps[0] + first));
                for at in (0..len).step_by(LANES) {
                    let values = gather_outputs(
                        from_fn(|x| F32s::load(halfway.add(at).add(x * BAND))),
                        factors,
                    );
                    let bias = F32s::load(bias.as_ptr().add(first + at));
                    (0..TILE)
                        .filter(|&x| x < pixels)
                        .for_each(|x| (values[x] + bias).store(to.add(x * steps[1] + at)));
                }
            }
        }
    }
}
