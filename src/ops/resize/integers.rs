//! Linear and cubic Resize of integers. The specification does not say how to round, and a result that is cut towards
//! zero turns on the last bit of a sum, so each method here has ONNX Runtime's precision and order of terms.

use std::ops::Range;

use onnx_kiln_kernels::Strided;
use onnx_kiln_kernels::unfused::{add_exactly, floor_within};

use super::corners::between_corners;
use super::*;

/// How many sums are made together. They stay in the first-level cache.
const RUN: usize = 512;

/// With fewer elements inside an axis, it is worth moving it outermost first.
const SHORT_RUN: usize = 16;

/// An input element along one axis.
#[derive(Clone, Copy)]
pub struct Tap {
    pub position: usize,
    pub weight: f32,
}

impl Tap {
    /// All of the first element.
    pub const FIRST: Self = Self {
        position: 0,
        weight: 1.0,
    };
}

/// The elements in row-major order, as the floats that they are weighed as.
pub struct Dense {
    dims: Vec<usize>,
    pub elements: Vec<f32>,
}

/// Makes at most `RUN` neighbouring results. The elements start where the terms of the position zero do.
type Weigh<'a> = &'a dyn Fn(&[f32], &[Tap], &mut [f32]);

/// Exchanges the first two axes.
fn exchanged(elements: &[f32], dims: [usize; 3]) -> Result<Vec<f32>> {
    Ok(Strided::dense(elements, &dims)
        .permute(&[1, 0, 2])
        .to_vec()?)
}

impl Dense {
    pub fn zeros(dims: Vec<usize>) -> Result<Self> {
        let elements = zeroed(element_count(&dims)?)?;
        Ok(Self { dims, elements })
    }

    fn of(x: &Value) -> Result<Self> {
        Ok(Self {
            dims: x.dims().to_vec(),
            elements: convert(x, Dtype::F32)?.elements()?.into_owned(),
        })
    }

    /// Resizes one axis. `taps` gives those of a place in the input.
    fn resample(self, axis: &Axis, taps: &dyn Fn(f32) -> Vec<Tap>, weigh: Weigh) -> Result<Self> {
        let (size, outputs) = (self.dims[axis.axis], axis.sources.len());
        let inner: usize = self.dims[axis.axis + 1..].iter().product();
        let outer = self.elements.len() / (size * inner);
        let (elements, stride) = match inner < SHORT_RUN {
            true => (
                exchanged(&self.elements, [outer, size, inner])?,
                outer * inner,
            ),
            false => (self.elements, inner),
        };
        let mut result = Self::zeros(with_size(&self.dims, axis.axis, outputs))?;
        for (position, &source) in axis.sources.iter().enumerate() {
            let mut taps = taps(source);
            taps.iter_mut().for_each(|tap| tap.position *= stride);
            let blocks = result.elements.chunks_mut(outputs * stride);
            for (from, to) in elements.chunks(size * stride).zip(blocks) {
                for (run, to) in to[position * stride..][..stride]
                    .chunks_mut(RUN)
                    .enumerate()
                {
                    weigh(&from[run * RUN..], &taps, to);
                }
            }
        }
        if inner < SHORT_RUN {
            result.elements = exchanged(&result.elements, [outputs, outer, inner])?;
        }
        Ok(result)
    }

    /// Cuts the elements towards zero.
    fn into_value(self, dtype: Dtype) -> Result<Value> {
        if dtype != Dtype::I32 {
            return convert(
                &Value::from_vec(Dtype::F32, &self.dims, self.elements),
                dtype,
            );
        }
        // This saturates, where the largest int32 has been rounded up.
        let integers = self.elements.into_iter().map(|element| element as i32);
        Ok(Value::from_vec(dtype, &self.dims, integers.collect()))
    }
}

fn float_sums(elements: &[f32], taps: &[Tap], sums: &mut [f32]) {
    for (at, sum) in sums.iter_mut().enumerate() {
        let terms = taps
            .iter()
            .map(|tap| tap.weight * elements[tap.position + at]);
        *sum = terms.sum();
    }
}

/// The two elements around a place, or both halves of the last one.
pub fn neighbours(source: f32, size: usize) -> [Tap; 2] {
    let place = source.max(0.0).min((size - 1) as f32);
    let below = (place as usize).min(size - 1);
    let above = (below + 1).min(size - 1);
    let weights = match below == above {
        true => [0.5, 0.5],
        false => [above as f32 - place, place - below as f32],
    };
    [
        Tap {
            position: below,
            weight: weights[0],
        },
        Tap {
            position: above,
            weight: weights[1],
        },
    ]
}

fn linear(x: &Value, resized: &[Axis]) -> Result<Dense> {
    let changes_only = |axes: Range<usize>| resized.iter().all(|axis| axes.contains(&axis.axis));
    let (axes, fixed_point) = match x.rank() {
        2 => (0..2, false),
        3 => (0..3, false),
        4 if changes_only(2..4) => (2..4, false),
        4 if changes_only(1..3) => (1..3, x.dtype() != Dtype::I32),
        5 if changes_only(2..5) => (2..5, false),
        // ONNX Runtime has no other layouts, and a cell's corners double with each axis.
        _ => {
            let mut x = Dense::of(x)?;
            for axis in resized.iter().rev() {
                let size = x.dims[axis.axis];
                x = x.resample(
                    axis,
                    &|source| neighbours(source, size).to_vec(),
                    &float_sums,
                )?;
            }
            return Ok(x);
        }
    };
    between_corners(x, resized, axes, fixed_point)
}

/// The taps of a cubic or antialiasing filter, with what lies outside the input added to the outer elements.
fn filter_taps(filter: &Filter, source: f32, scale: f32, size: usize) -> Vec<Tap> {
    let widening = if filter.antialias {
        (1.0 / scale).max(1.0)
    } else {
        1.0
    };
    let radius = widening * if filter.cubic.is_some() { 2.0 } else { 1.0 };
    let center = source + 0.5;
    // A crop can lie anywhere, but only its part inside the input is kept.
    let center = center.max(-radius).min(size as f32 + radius);
    let [start, end] = [center - radius, center + radius].map(|bound| (bound + 0.5).floor() as i64);

    let mut taps: Vec<Tap> = Vec::new();
    let mut total = 0.0;
    for index in start..end {
        let position = index.clamp(0, size as i64 - 1) as usize;
        if filter.exclude_outside && position as i64 != index {
            continue;
        }
        let distance = (index as f32 - center + 0.5) * (1.0 / widening);
        let weight = weight(filter, distance.abs());
        total += weight;
        match taps.last_mut().filter(|last| last.position == position) {
            Some(last) => last.weight += weight,
            None => taps.push(Tap { position, weight }),
        }
    }
    if total != 0.0 {
        taps.iter_mut().for_each(|tap| tap.weight *= 1.0 / total);
    }
    taps
}

/// Filters one axis after the other, and rounds to the nearest integer of the type each time.
fn filtered(mut x: Dense, resized: &[Axis], filter: &Filter, dtype: Dtype) -> Result<Dense> {
    const ONE: f32 = (1 << 22) as f32;
    let (lowest, highest) = dtype.range();
    let (lowest, highest) = (lowest as i32 as f32, highest as i32 as f32);
    for axis in resized.iter().rev() {
        let size = x.dims[axis.axis];
        let taps = |source| {
            let mut taps = filter_taps(filter, source, axis.scale, size);
            if dtype != Dtype::I32 {
                taps.iter_mut()
                    .for_each(|tap| tap.weight = (tap.weight * ONE).round() / ONE);
            }
            taps
        };
        let weigh = |elements: &[f32], taps: &[Tap], results: &mut [f32]| {
            if dtype == Dtype::I32 {
                float_sums(elements, taps, results);
                let round = |sum: &mut f32| *sum = sum.round().clamp(lowest, highest);
                return results.iter_mut().for_each(round);
            }
            let sums = &mut [0.5; RUN][..results.len()];
            for tap in taps {
                add_exactly(sums, &elements[tap.position..], tap.weight);
            }
            floor_within(results, sums, [lowest, highest]);
        };
        x = x.resample(axis, &taps, &weigh)?;
    }
    Ok(x)
}

impl Run for call::ResizeIntegers {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ResizeIntegers {
            x,
            roi,
            scales,
            sizes,
        } = inputs;
        let Self {
            ref how,
            ref filter,
        } = *self;
        let resized = filtered_axes(how, filter, &x, [&roi, &scales, &sizes])?;
        if let Some(unfiltered) = without_arithmetic(&x, &resized) {
            return Ok(unfiltered);
        }
        let dense = match filter.antialias || filter.cubic.is_some() {
            true => filtered(Dense::of(&x)?, &resized, filter, x.dtype())?,
            false => linear(&x, &resized)?,
        };
        let y = dense.into_value(x.dtype())?;
        extrapolate(how, cx, y, x.dims(), &resized)
    }
}
