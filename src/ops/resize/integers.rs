//! Linear and cubic Resize of integers. The specification does not say how to round, and a result that is cut towards
//! zero turns on the last bit of a sum, so each method here has ONNX Runtime's precision and order of terms.

use super::*;

/// An input element along one axis.
#[derive(Clone, Copy)]
struct Tap {
    position: usize,
    weight: f32,
}

/// The elements in row-major order, as the floats that they are weighed as.
struct Dense {
    dims: Vec<usize>,
    elements: Vec<f32>,
}

impl Dense {
    fn zeros(dims: Vec<usize>) -> Result<Self> {
        let elements = zeroed(element_count(&dims)?)?;
        Ok(Self { dims, elements })
    }

    fn of(x: &Value) -> Result<Self> {
        let mut dense = Self::zeros(x.dims().to_vec())?;
        dense
            .elements
            .iter_mut()
            .zip(x.floats())
            .for_each(|(to, from)| *to = from as f32);
        Ok(dense)
    }

    fn stride(&self, axis: usize) -> usize {
        self.dims[axis + 1..].iter().product()
    }

    /// Resizes one axis. `taps` gives those of a place in the input, and `sum` weighs the elements from an offset on.
    fn resample(
        &self,
        axis: &Axis,
        taps: impl Fn(f32) -> Vec<Tap>,
        sum: impl Fn(&[f32], &[Tap]) -> f32,
    ) -> Result<Self> {
        let mut result = Self::zeros(with_size(&self.dims, axis.axis, axis.sources.len()))?;
        let stride = self.stride(axis.axis);
        let (from_len, to_len) = (self.dims[axis.axis] * stride, axis.sources.len() * stride);
        for (position, &source) in axis.sources.iter().enumerate() {
            let mut taps = taps(source);
            taps.iter_mut().for_each(|tap| tap.position *= stride);
            for (from, to) in self
                .elements
                .chunks(from_len)
                .zip(result.elements.chunks_mut(to_len))
            {
                for inner in 0..stride {
                    to[position * stride + inner] = sum(&from[inner..], &taps);
                }
            }
        }
        Ok(result)
    }
}

fn float_sum(elements: &[f32], taps: &[Tap]) -> f32 {
    taps.iter()
        .map(|tap| tap.weight * elements[tap.position])
        .sum()
}

/// Exact for 8-bit elements and weights of up to 22 binary places.
fn exact_sum(elements: &[f32], taps: &[Tap]) -> f64 {
    taps.iter()
        .map(|tap| f64::from(tap.weight) * f64::from(elements[tap.position]))
        .sum()
}

/// The two elements around a place, or both halves of the last one.
fn neighbours(source: f32, size: usize) -> [Tap; 2] {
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

/// Interpolates between the corners of a cell along all of `axes` at once, and cuts the result towards zero. With
/// `fixed_point`, places have ten binary digits, and sums are exact.
fn between_corners(
    x: &Dense,
    resized: &[Axis],
    axes: &[usize],
    fixed_point: bool,
) -> Result<Dense> {
    let mut dims = x.dims.clone();
    let mut sources = vec![None; dims.len()];
    for axis in resized {
        dims[axis.axis] = axis.sources.len();
        sources[axis.axis] = Some(&axis.sources);
    }
    let mut result = Dense::zeros(dims)?;
    let mut corners = Vec::new();
    for (mut rest, element) in result.elements.iter_mut().enumerate() {
        corners.clear();
        corners.push(Tap {
            position: 0,
            weight: 1.0,
        });
        let (mut start, mut stride) = (0, 1);
        for (axis, &size) in x.dims.iter().enumerate().rev() {
            let position = rest % result.dims[axis];
            rest /= result.dims[axis];
            if axes.contains(&axis) {
                let source = sources[axis].map_or(position as f32, |sources| sources[position]);
                let source = if fixed_point {
                    (source * 1024.0).trunc() / 1024.0
                } else {
                    source
                };
                let (count, sides) = (corners.len(), neighbours(source, size));
                corners.extend_from_within(..);
                for (number, corner) in corners.iter_mut().enumerate() {
                    let side = sides[usize::from(number >= count)];
                    corner.position += side.position * stride;
                    corner.weight *= side.weight;
                }
            } else {
                start += position * stride;
            }
            stride *= size;
        }
        *element = match fixed_point {
            true => exact_sum(&x.elements[start..], &corners).trunc() as f32,
            false => float_sum(&x.elements[start..], &corners).trunc(),
        };
    }
    Ok(result)
}

fn linear(mut x: Dense, resized: &[Axis], is_8_bit: bool) -> Result<Dense> {
    let changes_only = |axes: &[usize]| resized.iter().all(|axis| axes.contains(&axis.axis));
    let (axes, fixed_point): (&[usize], _) = match x.dims.len() {
        2 => (&[0, 1], false),
        3 => (&[0, 1, 2], false),
        4 if changes_only(&[2, 3]) => (&[2, 3], false),
        4 if changes_only(&[1, 2]) => (&[1, 2], is_8_bit),
        5 if changes_only(&[2, 3, 4]) => (&[2, 3, 4], false),
        // ONNX Runtime has no other layouts, and a cell's corners double with each axis.
        _ => {
            for axis in resized.iter().rev() {
                let size = x.dims[axis.axis];
                x = x.resample(axis, |source| neighbours(source, size).to_vec(), float_sum)?;
            }
            return Ok(x);
        }
    };
    between_corners(&x, resized, axes, fixed_point)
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
        let sum = |elements: &[f32], taps: &[Tap]| {
            let rounded = match dtype {
                Dtype::I32 => float_sum(elements, taps).round(),
                _ => (exact_sum(elements, taps) + 0.5).floor() as f32,
            };
            rounded.clamp(lowest, highest)
        };
        x = x.resample(axis, taps, sum)?;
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
        let dense = Dense::of(&x)?;
        let Dense { dims, elements } = match filter.antialias || filter.cubic.is_some() {
            true => filtered(dense, &resized, filter, x.dtype())?,
            false => linear(dense, &resized, x.dtype() != Dtype::I32)?,
        };
        // The conversion saturates, where the largest int32 has been rounded up.
        let integers = elements
            .into_iter()
            .map(|element| i128::from(element as i32));
        let y = Value::from_integers(x.dtype(), &dims, integers)?;
        extrapolate(how, cx, y, x.dims(), &resized)
    }
}
