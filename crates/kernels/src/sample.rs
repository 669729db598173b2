//! Reads an image between its pixels.

use core::array::from_fn;
use core::ops::Range;
use core::slice::ChunksExact;

use crate::buffer::{Out, filled};
use crate::parallel::{self, TOUCH, part};
use crate::simd::{F32s, I32s, LANES, constants};
use crate::strided::copy_block;
use crate::terms::{Sum, Terms};
use crate::{Floats, Image, Result};

/// Points whose corners are worked out together, and then serve every channel.
const BLOCK: usize = 1024;

/// The channels of a *slab*: a channels-last copy of a few planes, which is small enough to stay in the cache.
const SLAB: usize = 2 * LANES;

/// Adding this to a whole float below it leaves the number in the lowest bits.
const ANCHOR: f32 = (1 << 23) as f32;

/// One of the pixels around each of a vector of points. Without weight it does not count, even if it is infinite.
#[derive(Clone, Copy)]
struct Corner {
    /// Their row-major numbers, which always lie in the image.
    pixels: [u32; LANES],
    weights: [f32; LANES],
}

/// Whole positions along one axis, with weights.
#[derive(Clone, Copy)]
struct Side {
    positions: F32s,
    weights: F32s,
}

/// The whole positions around coordinates. Their weights are zero outside the image, and NaN for NaN.
#[inline(always)]
fn sides(coordinates: F32s, last: F32s, [zero, one]: [F32s; 2]) -> [Side; 2] {
    let below = coordinates.floor();
    let fraction = coordinates - below;
    let outside = coordinates.equal(coordinates).select(zero, coordinates);
    [(below, one - fraction), (below + one, fraction)].map(|(positions, weights)| {
        let is_inside = zero
            .less_or_equal(positions)
            .select(positions.less_or_equal(last), zero);
        Side {
            positions: is_inside.select(positions, zero),
            weights: is_inside.select(weights, outside),
        }
    })
}

/// For an image whose pixels a float cannot count.
#[cold]
fn far_pixels(rows: F32s, columns: F32s, [height, width]: [usize; 2]) -> [u32; LANES] {
    let whole =
        |positions: F32s, size: usize| positions.lanes().map(|at| (at as usize).min(size - 1));
    let (rows, columns) = (whole(rows, height), whole(columns, width));
    from_fn(|lane| (rows[lane] * width + columns[lane]) as u32)
}

/// Writes the first `USED` corners of each vector of points.
#[inline(never)]
fn find_corners<const USED: usize>(points: Points, size: [usize; 2], corners: &mut [Corner]) {
    let [zero, one, anchor] = constants(&[0.0, 1.0, ANCHOR]);
    let [last_row, last_column] = size.map(|size| F32s::splat((size - 1) as f32));
    let (width, is_far) = (
        F32s::splat(size[1] as f32),
        size[0] * size[1] > ANCHOR as usize,
    );
    let vectors = points.rows.chunks(LANES).zip(points.columns.chunks(LANES));
    for ((rows, columns), corners) in vectors.zip(corners.as_chunks_mut::<USED>().0) {
        // SAFETY: a chunk holds as many floats as it is long.
        let load = |chunk: &[f32]| unsafe { F32s::load_some(chunk.as_ptr(), chunk.len(), 0.0) };
        let rows = sides(load(rows), last_row, [zero, one]);
        let columns = sides(load(columns), last_column, [zero, one]);
        for (at, corner) in corners.iter_mut().enumerate() {
            let (row, column) = (rows[at / 2], columns[at % 2]);
            corner.weights = (row.weights * column.weights).lanes();
            corner.pixels = if is_far {
                far_pixels(row.positions, column.positions, size)
            } else {
                let anchored = (row.positions * width + column.positions + anchor).to_bits();
                let numbers = anchored.and(I32s::splat(ANCHOR as i32 - 1));
                numbers.as_float_bits().lanes().map(f32::to_bits)
            };
        }
    }
}

fn are_whole(coordinates: &[f32]) -> bool {
    let is_whole = |all: bool, coordinate: &f32| all & (coordinate.floor() == *coordinate);
    coordinates
        .chunks(64)
        .all(|chunk| chunk.iter().fold(true, is_whole))
}

/// Where to read: `rows` and `columns` are `[batch, points]`, counted in pixels.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub rows: &'a [f32],
    pub columns: &'a [f32],
}

/// Gets the number of an image, some of its points, and the corners of each vector of those.
type Visit<'a> = &'a (dyn Fn(usize, Range<usize>, ChunksExact<Corner>) + Sync);

impl Points<'_> {
    fn per_image(&self, batch: usize) -> usize {
        assert!(
            self.rows.len() == self.columns.len() && self.rows.len().is_multiple_of(batch),
            "the points do not fit the images"
        );
        self.rows.len() / batch
    }

    fn for_blocks(&self, x: &Image, [batch, channels]: [usize; 2], visit: Visit) -> Result<()> {
        let per_image = self.per_image(batch);
        let blocks = per_image.div_ceil(BLOCK);
        let cost = (channels + 8).saturating_mul(BLOCK.min(per_image) * TOUCH);
        parallel::for_ranges(batch * blocks, cost, &|tasks| {
            let unset = Corner {
                pixels: [0; LANES],
                weights: [0.0; LANES],
            };
            let mut corners = filled(4 * BLOCK.min(per_image).div_ceil(LANES), unset)?;
            for task in tasks {
                let (image, points) = (task / blocks, part(task % blocks, BLOCK, per_image));
                let [rows, columns] =
                    [self.rows, self.columns].map(|all| &all[image * per_image..][points.clone()]);
                // At whole positions, only the first corner has any weight.
                let used = if are_whole(rows) && are_whole(columns) {
                    find_corners::<1>(Points { rows, columns }, x.size, &mut corners);
                    1
                } else {
                    find_corners::<4>(Points { rows, columns }, x.size, &mut corners);
                    4
                };
                visit(image, points, corners.chunks_exact(used));
            }
            Ok(())
        })
    }

    /// Interpolates linearly, with zeros around the image. Gives `[batch, points, channels]`.
    pub fn sample(&self, x: Image) -> Result<Floats> {
        let per_image = self.per_image(x.batch);
        // SAFETY: the blocks cover each image's points once, and their corners are its pixels.
        unsafe {
            let (result, out) = Floats::uninit(&[x.batch, per_image, x.channels])?;
            self.for_blocks(&x, [x.batch, x.channels], &|image, points, corners| {
                let from = x.pixel(image, [0, 0], core::ptr::null());
                let to = out.at((image * per_image + points.start) * x.channels);
                blend_pixels(from, x.channels, corners, to, points.len());
            })?;
            Ok(result)
        }
    }

    /// Like `sample`, where each image of `planes` is one of so many channels. Gives `[batch, channels, points]`.
    pub fn sample_planes(&self, planes: Image, channels: usize) -> Result<Floats> {
        assert!(
            planes.channels == 1 && planes.batch.is_multiple_of(channels),
            "not whole images in planes"
        );
        let batch = planes.batch / channels;
        let per_image = self.per_image(batch);
        if channels >= SLAB && per_image >= planes.steps[0] / 2 {
            return self.sample_slabs(planes, [batch, channels]);
        }
        // SAFETY: as in `sample`, for each plane.
        unsafe {
            let (result, out) = Floats::uninit(&[planes.batch, per_image])?;
            self.for_blocks(&planes, [batch, channels], &|image, points, corners| {
                for plane in image * channels..(image + 1) * channels {
                    let from = planes.pixel(plane, [0, 0], core::ptr::null());
                    let to = out.at(plane * per_image + points.start);
                    blend_in_plane(from, corners.clone(), to, points.len());
                }
            })?;
            Ok(result)
        }
    }

    /// As `sample_planes`, for at least a slab of channels.
    fn sample_slabs(&self, planes: Image, [batch, channels]: [usize; 2]) -> Result<Floats> {
        let (pixels, per_image) = (planes.steps[0], self.per_image(batch));
        // One more pixel stays zero.
        let mut memory = Floats::zeros(&[pixels + 1, SLAB])?;
        let slab = Out(memory.as_mut_ptr());
        // SAFETY: the slabs cover each image's planes, and the blocks its points. Each is written before the next.
        unsafe {
            let (result, out) = Floats::uninit(&[planes.batch, per_image])?;
            for image in 0..batch {
                let [rows, columns] =
                    [self.rows, self.columns].map(|all| &all[image * per_image..][..per_image]);
                let own = Points { rows, columns };
                for first in (0..channels).step_by(SLAB) {
                    // The last slab overlaps the one before it.
                    let plane = image * channels + first.min(channels - SLAB);
                    parallel::for_ranges(pixels, SLAB * TOUCH, &|range| {
                        let from = planes.data.as_ptr().add(plane * pixels + range.start);
                        let to = slab.at(range.start * SLAB);
                        copy_block(from, [1, pixels as isize], to, SLAB, [range.len(), SLAB]);
                        Ok(())
                    })?;
                    own.for_blocks(&planes, [1, SLAB], &|_, points, corners| {
                        let to = out.at(plane * per_image + points.start);
                        blend_in_slab((slab, pixels), corners, (to, per_image), points.len());
                    })?;
                }
            }
            Ok(result)
        }
    }
}

/// A slab's channels of `len` points, as rows that start `pitch` apart.
///
/// # Safety
/// Each corner must be a pixel of the slab, `blank` one that holds zeros, and the rows must be writable.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn blend_in_slab(
    (slab, blank): (Out, usize),
    corners: ChunksExact<Corner>,
    (to, pitch): (*mut f32, usize),
    len: usize,
) {
    for (first, corners) in (0..len).step_by(LANES).zip(corners) {
        let (mut left, mut right) = ([F32s::zero(); LANES], [F32s::zero(); LANES]);
        // SAFETY: the caller's promise.
        unsafe {
            for corner in corners {
                for (lane, (left, right)) in left.iter_mut().zip(&mut right).enumerate() {
                    let (pixel, weight) = (corner.pixels[lane] as usize, corner.weights[lane]);
                    let from = slab.at(SLAB * if weight > 0.0 { pixel } else { blank });
                    *left = F32s::load(from).mul_add(F32s::splat(weight), *left);
                    *right = F32s::load(from.add(LANES)).mul_add(F32s::splat(weight), *right);
                }
            }
            let (left, right) = (F32s::transpose(left), F32s::transpose(right));
            for (channel, (left, right)) in left.into_iter().zip(right).enumerate() {
                left.store_some(to.add(channel * pitch + first), len - first);
                right.store_some(to.add((LANES + channel) * pitch + first), len - first);
            }
        }
    }
}

/// All channels of `len` points.
///
/// # Safety
/// Each corner must be a pixel of the image at `from`, and `len` pixels must be writable.
#[inline(never)]
unsafe fn blend_pixels(
    from: *const f32,
    channels: usize,
    corners: ChunksExact<Corner>,
    to: *mut f32,
    len: usize,
) {
    for (first, corners) in (0..len).step_by(LANES).zip(corners) {
        for lane in 0..LANES.min(len - first) {
            let (mut offsets, mut weights, mut used) = ([0; 4], [0.0; 4], 0);
            for corner in corners {
                let weight = corner.weights[lane];
                (offsets[used], weights[used]) = (corner.pixels[lane] as usize * channels, weight);
                used += usize::from(weight != 0.0);
            }
            let terms = Terms::dense(from, &offsets[..used]);
            // SAFETY: the caller's promise.
            unsafe {
                terms.sum(
                    &Sum::weighted(&weights),
                    to.add((first + lane) * channels),
                    channels,
                )
            }
        }
    }
}

/// One channel of `len` points.
///
/// # Safety
/// Each corner must be an element of the plane at `from`, and `len` floats must be writable.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn blend_in_plane(from: *const f32, corners: ChunksExact<Corner>, to: *mut f32, len: usize) {
    let zero = F32s::zero();
    for (first, corners) in (0..len).step_by(LANES).zip(corners) {
        let mut sum = zero;
        // SAFETY: the caller's promise.
        unsafe {
            for corner in corners {
                let values = F32s::new(from_fn(|lane| *from.add(corner.pixels[lane] as usize)));
                let weights = F32s::new(corner.weights);
                sum = zero
                    .less(weights)
                    .select(values, zero)
                    .mul_add(weights, sum);
            }
            sum.store_some(to.add(first), len - first);
        }
    }
}
