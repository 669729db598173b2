//! Resize. The host works out which input elements make each output element, and the backend combines them.

mod corners;
mod integers;

use onnx_kiln_plan::{Aspect, Coordinates, Filter, Resizing, Rounding};

use super::*;
use crate::backend::{Remap, Taps};
use crate::memory::zeroed;

/// One resized axis.
struct Axis {
    axis: usize,
    scale: f32,
    /// For each output element, its place in the input.
    sources: Vec<f32>,
}

/// The arithmetic is in float32, as ONNX Runtime's is, so that ties fall the same way.
fn source_of(
    how: &Resizing,
    at: f32,
    [input, output]: [f32; 2],
    scale: f32,
    [start, end]: [f32; 2],
) -> f32 {
    match how.coordinates {
        Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if output == 1.0 => 0.0,
        Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => (at + 0.5) / scale - 0.5,
        Coordinates::HalfPixelSymmetric => {
            let offset = input / 2.0 * (1.0 - output / (scale * input));
            // Here alone ONNX Runtime goes on in float64.
            (f64::from(offset) + (f64::from(at) + 0.5) / f64::from(scale) - 0.5) as f32
        }
        Coordinates::AlignCorners => at * (input - 1.0) / (output - 1.0),
        Coordinates::Asymmetric => at / scale,
        Coordinates::TfHalfPixelForNn => (at + 0.5) / scale,
        Coordinates::TfCropAndResize if output == 1.0 => 0.5 * (start + end) * (input - 1.0),
        Coordinates::TfCropAndResize => {
            start * (input - 1.0) + at * (end - start) * (input - 1.0) / (output - 1.0)
        }
    }
}

fn changed_axes(how: &Resizing, x: &Value, [roi, scales, sizes]: [&Value; 3]) -> Result<Vec<Axis>> {
    let axes = if how.axes.is_empty() {
        (0..x.rank()).collect()
    } else {
        resolve_axes(&how.axes, x.rank())?
    };
    let given: Vec<f32> = (if sizes.is_empty() { scales } else { sizes })
        .floats()
        .map(|x| x as f32)
        .collect();
    let roi: Vec<f32> = roi.floats().map(|bound| bound as f32).collect();
    let crops = how.coordinates == Coordinates::TfCropAndResize;
    let valid = given.len() == axes.len()
        && given.iter().all(|&x| x >= 0.0)
        && (!crops || roi.len() == 2 * axes.len());
    ensure!(
        valid,
        InvalidValue,
        "the scales, sizes or region do not resize {} axes.",
        axes.len()
    );

    let ratios = axes
        .iter()
        .zip(&given)
        .map(|(&axis, size)| size / x.dims()[axis] as f32);
    let common = match how.aspect {
        Aspect::NotLarger if !sizes.is_empty() => ratios.reduce(f32::min),
        Aspect::NotSmaller if !sizes.is_empty() => ratios.reduce(f32::max),
        _ => None,
    };
    let scale_and_output = |at: usize| {
        let input = x.dims()[axes[at]] as f32;
        match common {
            Some(scale) => (scale, (scale * input).round()),
            None if sizes.is_empty() => (given[at], (given[at] * input).floor()),
            None => (given[at] / input, given[at]),
        }
    };
    let mut dims = x.dims().to_vec();
    axes.iter()
        .enumerate()
        .for_each(|(at, &axis)| dims[axis] = scale_and_output(at).1 as usize);
    byte_count(x.dtype(), &dims)?;
    let mut resized_axes = Vec::new();
    // As in ONNX Runtime and PyTorch, scales that are too near one to change any size change nothing.
    if !crops && dims == x.dims() {
        return Ok(resized_axes);
    }
    for (at, &axis) in axes.iter().enumerate() {
        let (input, (scale, output)) = (x.dims()[axis] as f32, scale_and_output(at));
        ensure!(
            input > 0.0 || output == 0.0,
            ShapeMismatch,
            "an empty axis cannot be resized to {output}."
        );
        let crop = if crops {
            [roi[at], roi[at + axes.len()]]
        } else {
            [0.0, 1.0]
        };
        if scale != 1.0 || crop != [0.0, 1.0] {
            let source = |at: usize| source_of(how, at as f32, [input, output], scale, crop);
            // The order of `axes` must not decide the order of rounding.
            let place = resized_axes.partition_point(|other: &Axis| other.axis < axis);
            resized_axes.insert(
                place,
                Axis {
                    axis,
                    scale,
                    sources: (0..dims[axis]).map(source).collect(),
                },
            );
        }
    }
    Ok(resized_axes)
}

/// Takes the element that `index` gives for each axis and output position, or the extrapolation value.
fn pick(
    how: &Resizing,
    cx: &Context<'_>,
    x: &Value,
    input: &[usize],
    resized_axes: &[Axis],
    index: &dyn Fn(&Axis, usize) -> f32,
) -> Result<Value> {
    let mut maps = vec![Remap(None); x.rank()];
    for resized @ Axis { axis, sources, .. } in resized_axes {
        let is_outside = |source: f32| !(0.0..=input[*axis] as f32 - 1.0).contains(&source);
        let index = |(at, &source): (usize, &f32)| match how.coordinates {
            Coordinates::TfCropAndResize if is_outside(source) => Remap::FILL,
            _ => (index(resized, at) as u32).min(x.dims()[*axis] as u32 - 1),
        };
        maps[*axis] = Remap(Some(sources.iter().enumerate().map(index).collect()));
    }
    remap(
        cx,
        x,
        &maps,
        &filled(x.dtype(), &[], how.extrapolation.into())?,
    )
}

impl Run for call::ResizeNearest {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ResizeNearest {
            x,
            roi,
            scales,
            sizes,
        } = inputs;
        let Self { ref how, rounding } = *self;
        let nearest = |axis: &Axis, at: usize| {
            let source = axis.sources[at];
            match rounding {
                Rounding::RoundPreferFloor => (source - 0.5).ceil(),
                Rounding::RoundPreferCeil => (source + 0.5).floor(),
                Rounding::ByScale if axis.scale < 1.0 => source.ceil(),
                Rounding::Floor | Rounding::ByScale => source.floor(),
                Rounding::Ceil => source.ceil(),
            }
        };
        pick(
            how,
            cx,
            &x,
            x.dims(),
            &changed_axes(how, &x, [&roi, &scales, &sizes])?,
            &nearest,
        )
    }
}

fn weight(filter: &Filter, distance: f32) -> f32 {
    match filter.cubic {
        None => (1.0 - distance).max(0.0),
        Some(a) if distance <= 1.0 => {
            ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
        }
        Some(a) if distance < 2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        Some(_) => 0.0,
    }
}

fn taps(filter: &Filter, Axis { scale, sources, .. }: &Axis, size: usize) -> Result<Taps> {
    let stretch = if filter.antialias {
        scale.min(1.0)
    } else {
        1.0
    };
    let radius = (if filter.cubic.is_some() { 2.0 } else { 1.0 } / stretch).ceil() as usize;
    let per_output = radius.saturating_mul(2);
    let len = element_count(&[sources.len(), per_output])?;
    let (mut indices, mut weights) = (zeroed::<u32>(len)?, zeroed::<f32>(len)?);
    let outputs = indices
        .chunks_mut(per_output)
        .zip(weights.chunks_mut(per_output));
    for (&source, (indices, weights)) in sources.iter().zip(outputs) {
        let first = i64::from(source.floor() as i32) + 1 - radius as i64;
        for (tap, index) in (first..).take(per_output).enumerate() {
            let inside = index.clamp(0, size as i64 - 1);
            indices[tap] = inside as u32;
            if inside == index || !filter.exclude_outside {
                weights[tap] = weight(filter, (index as f32 - source).abs() * stretch);
            }
        }
        let total: f32 = weights.iter().sum();
        if total != 0.0 {
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
    }
    Ok(Taps {
        per_output,
        indices,
        weights,
    })
}

/// As in ONNX Runtime and PyTorch, antialiasing passes over an axis that keeps its size.
fn filtered_axes(
    how: &Resizing,
    filter: &Filter,
    x: &Value,
    target: [&Value; 3],
) -> Result<Vec<Axis>> {
    let mut axes = changed_axes(how, x, target)?;
    if filter.antialias && how.coordinates != Coordinates::TfCropAndResize {
        axes.retain(|Axis { axis, sources, .. }| sources.len() != x.dims()[*axis]);
    }
    Ok(axes)
}

/// The result, if it is the input or empty.
fn without_arithmetic(x: &Value, resized_axes: &[Axis]) -> Option<Value> {
    let mut dims = x.dims().to_vec();
    for Axis { axis, sources, .. } in resized_axes {
        dims[*axis] = sources.len();
    }
    if dims.contains(&0) {
        return Some(Value::empty(x.dtype(), &dims));
    }
    resized_axes.is_empty().then(|| x.clone())
}

/// Replaces the elements of a result that a crop takes from outside the input.
fn extrapolate(
    how: &Resizing,
    cx: &Context<'_>,
    y: Value,
    input: &[usize],
    resized_axes: &[Axis],
) -> Result<Value> {
    match how.coordinates {
        Coordinates::TfCropAndResize => pick(how, cx, &y, input, resized_axes, &|_, at| at as f32),
        _ => Ok(y),
    }
}

impl Run for call::ResizeSmooth {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ResizeSmooth {
            x,
            roi,
            scales,
            sizes,
        } = inputs;
        let Self {
            ref how,
            ref filter,
        } = *self;
        let resized_axes = filtered_axes(how, filter, &x, [&roi, &scales, &sizes])?;
        if let Some(unfiltered) = without_arithmetic(&x, &resized_axes) {
            return Ok(unfiltered);
        }
        let mut y = x.clone();
        // The last axis is the slowest to resample, so its turn comes while the tensor is smallest.
        let shrinks = |step: &&Axis| step.sources.len() < x.dims()[step.axis];
        let growing = resized_axes.iter().rev().filter(|step| !shrinks(step));
        for step in resized_axes.iter().filter(shrinks).chain(growing) {
            element_count(&with_size(y.dims(), step.axis, step.sources.len()))?;
            let taps = taps(filter, step, x.dims()[step.axis])?;
            y = float(call!(cx.engine, resample(&cx.view(&y)?, step.axis, &taps))?);
        }
        extrapolate(how, cx, y, x.dims(), &resized_axes)
    }
}
