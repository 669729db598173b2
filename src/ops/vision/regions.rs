//! Which pixels make each bin of RoiAlign, MaxRoiPool and CropAndResize. The arithmetic is in float32, in ONNX
//! Runtime's order, so that a sample on the edge of a pixel or of the image falls on the same side.

use onnx_kiln_plan::RoiSampling;

use super::bins::{Combining, Region, Tap, combine_bins};
use crate::ops::*;

/// The most samples along one side of a region.
const MAX_SAMPLES: usize = 1 << 16;
const MAX_REGIONS: usize = 1 << 22;

/// The rows of `rois`, which have `N` numbers each.
fn rows_of<const N: usize>(rois: &Value) -> Result<Vec<[f32; N]>> {
    ensure!(
        rois.rank() == 2 && rois.dims()[1] == N,
        ShapeMismatch,
        "rois must have {N} numbers to a row, not the shape {:?}.",
        rois.dims()
    );
    ensure!(
        rois.dims()[0] <= MAX_REGIONS,
        LimitExceeded,
        "{} regions are past the limit of {MAX_REGIONS}.",
        rois.dims()[0]
    );
    let numbers: Vec<f32> = rois.floats().map(|number| number as f32).collect();
    Ok(numbers.as_chunks().0.to_vec())
}

fn require_finite(roi: &[f32], number: usize) -> Result<()> {
    ensure!(
        roi.iter().all(|bound| bound.is_finite()),
        InvalidValue,
        "region {number} has a bound that is not finite."
    );
    Ok(())
}

/// The image that a region lies in.
fn checked_image(index: i64, number: usize, x: &Value) -> Result<usize> {
    let batch = x.dims()[0];
    ensure!(
        (0..batch as i64).contains(&index),
        IndexOutOfRange,
        "region {number} has the batch index {index}, but the batch has {batch} images."
    );
    Ok(index as usize)
}

fn checked_images(batch_indices: &Value, count: usize, x: &Value) -> Result<Vec<usize>> {
    ensure!(
        batch_indices.dims() == [count],
        ShapeMismatch,
        "batch_indices of shape {:?} do not fit {count} regions.",
        batch_indices.dims()
    );
    let indices = batch_indices.ints().into_iter().enumerate();
    indices
        .map(|(number, index)| checked_image(index, number, x))
        .collect()
}

/// The two pixels around a place, or the outer pixel twice.
fn neighbours(place: f32, size: usize) -> [Tap; 2] {
    let place = place.clamp(0.0, (size - 1) as f32);
    let below = (place as usize).min(size - 1);
    let fraction = place - below as f32;
    [
        Tap {
            position: below,
            weight: 1.0 - fraction,
        },
        Tap {
            position: (below + 1).min(size - 1),
            weight: fraction,
        },
    ]
}

/// The taps of the mean of samples, which lie at `places`. Those outside the image count as zeros.
fn taps_of_mean(places: &[f32], size: usize) -> Vec<Tap> {
    let mut taps: Vec<Tap> = Vec::new();
    for &place in places.iter().filter(|&&place| is_near(place, size)) {
        for Tap { position, weight } in neighbours(place, size) {
            let weight = weight / places.len() as f32;
            // Samples are in order, so a pixel that two of them share is among the last taps.
            match taps
                .iter_mut()
                .rev()
                .take(3)
                .find(|tap| tap.position == position)
            {
                Some(tap) => tap.weight += weight,
                None => taps.push(Tap { position, weight }),
            }
        }
    }
    taps
}

/// The mode `max` takes the largest weighted pixel, not the largest interpolated sample.
fn taps_of_max(places: &[f32], size: usize) -> Vec<Tap> {
    let near = places.iter().filter(|&&place| is_near(place, size));
    let mut taps: Vec<Tap> = near.flat_map(|&place| neighbours(place, size)).collect();
    if taps.len() < 2 * places.len() {
        taps.push(Tap {
            position: 0,
            weight: 0.0,
        });
    }
    taps
}

/// Whether a sample of RoiAlign reads the image, which reaches one pixel past its outer ones.
fn is_near(place: f32, size: usize) -> bool {
    (-1.0..=size as f32).contains(&place)
}

/// The taps of each bin along one axis of a region of RoiAlign.
fn aligned_bins(
    how: &RoiSampling,
    bounds: [f32; 2],
    bins: usize,
    size: usize,
) -> Result<Vec<Vec<Tap>>> {
    let offset = if how.half_pixel { 0.5 } else { 0.0 };
    let [start, end] = bounds.map(|bound| bound * how.spatial_scale - offset);
    let length = if how.half_pixel {
        end - start
    } else {
        (end - start).max(1.0)
    };
    let bin_length = length / bins as f32;
    let samples = match how.sampling_ratio {
        0 => bin_length.ceil() as usize,
        fixed => fixed,
    };
    ensure!(
        samples.max(1).saturating_mul(bins) <= MAX_SAMPLES,
        LimitExceeded,
        "a side of a region takes {samples} samples in each of {bins} bins, past the limit of {MAX_SAMPLES} in all."
    );
    let taps = |bin: usize| {
        let bin_start = start + bin as f32 * bin_length;
        let place = |sample: usize| bin_start + (sample as f32 + 0.5) * bin_length / samples as f32;
        let places: Vec<f32> = (0..samples).map(place).collect();
        if how.takes_max {
            taps_of_max(&places, size)
        } else {
            taps_of_mean(&places, size)
        }
    };
    Ok((0..bins).map(taps).collect())
}

impl Run for call::RoiAlign {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::RoiAlign {
            x,
            rois,
            batch_indices,
        } = inputs;
        let Self { bins, ref how } = *self;
        let [.., height, width] = image_dims(&x)?;
        let rois = rows_of(&rois)?;
        let images = checked_images(&batch_indices, rois.len(), &x)?;
        let region = |number: usize| {
            require_finite(&rois[number], number)?;
            let [left, top, right, bottom] = rois[number];
            Ok(Region {
                image: images[number],
                rows: aligned_bins(how, [top, bottom], bins[0], height)?,
                columns: aligned_bins(how, [left, right], bins[1], width)?,
            })
        };
        let combining = Combining {
            takes_max: how.takes_max,
            fill: 0.0,
        };
        combine_bins(cx, &x, rois.len(), bins, combining, &region)
    }
}

/// The same for MaxRoiPool, whose bins hold whole pixels and may overlap. The bounds are inclusive.
fn whole_bins(bounds: [f32; 2], spatial_scale: f32, bins: usize, size: usize) -> Vec<Vec<Tap>> {
    let [first, last] = bounds.map(|bound| i64::from((bound * spatial_scale).round() as i32));
    let bin_length = (last - first + 1).max(1) as f32 / bins as f32;
    let inside = |distance: f32| (first + distance as i64).clamp(0, size as i64) as usize;
    let taps = |bin: usize| {
        let start = inside((bin as f32 * bin_length).floor());
        let end = inside(((bin + 1) as f32 * bin_length).ceil());
        (start..end)
            .map(|position| Tap {
                position,
                weight: 1.0,
            })
            .collect()
    };
    (0..bins).map(taps).collect()
}

impl Run for call::MaxRoiPool {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::MaxRoiPool { x, rois } = inputs;
        let Self {
            bins,
            spatial_scale,
        } = *self;
        let [.., height, width] = image_dims(&x)?;
        let rois = rows_of(&rois)?;
        let region = |number: usize| {
            require_finite(&rois[number], number)?;
            let [batch_index, left, top, right, bottom] = rois[number];
            Ok(Region {
                image: checked_image(batch_index as i64, number, &x)?,
                rows: whole_bins([top, bottom], spatial_scale, bins[0], height),
                columns: whole_bins([left, right], spatial_scale, bins[1], width),
            })
        };
        let combining = Combining {
            takes_max: true,
            fill: 0.0,
        };
        combine_bins(cx, &x, rois.len(), bins, combining, &region)
    }
}

/// The same for CropAndResize, whose bins are single samples. The bounds run from 0 to 1 across the image.
fn cropped_bins([start, end]: [f32; 2], nearest: bool, bins: usize, size: usize) -> Vec<Vec<Tap>> {
    let last = (size - 1) as f32;
    let step = (end - start) * last / (bins - 1) as f32;
    let taps = |bin: usize| {
        let place = match bin {
            _ if bins == 1 => 0.5 * (start + end) * last,
            0 => start * last,
            _ if bin == bins - 1 => end * last,
            _ => start * last + bin as f32 * step,
        };
        if !(0.0..=last).contains(&place) {
            return Vec::new();
        }
        let place = if nearest { place.round() } else { place };
        neighbours(place, size)
            .into_iter()
            .filter(|tap| tap.weight > 0.0)
            .collect()
    };
    (0..bins).map(taps).collect()
}

impl Run for call::CropAndResize {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::CropAndResize {
            x,
            rois,
            batch_indices,
            crop_size,
        } = inputs;
        let [.., height, width] = image_dims(&x)?;
        let rois = rows_of(&rois)?;
        let images = checked_images(&batch_indices, rois.len(), &x)?;
        let bins = match crop_size.sizes("crop_size")?[..] {
            [rows @ 1..=MAX_SAMPLES, columns @ 1..=MAX_SAMPLES] => [rows, columns],
            ref other => bail!(
                InvalidValue,
                "the crop_size {other:?} is not a height and a width from 1 to {MAX_SAMPLES}."
            ),
        };
        let region = |number: usize| {
            let [top, left, bottom, right] = rois[number];
            Ok(Region {
                image: images[number],
                rows: cropped_bins([top, bottom], self.nearest, bins[0], height),
                columns: cropped_bins([left, right], self.nearest, bins[1], width),
            })
        };
        let combining = Combining {
            takes_max: false,
            fill: self.extrapolation,
        };
        combine_bins(cx, &x, rois.len(), bins, combining, &region)
    }
}
