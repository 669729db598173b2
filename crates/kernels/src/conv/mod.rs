//! Convolutions. Those of an `Image` give `[batch, height, width, outputs]`.

mod depthwise;
mod dots;
mod planes;
mod sliding;
mod tile;
mod toom_cook;
mod transposed;
mod winograd;

pub use transposed::TransposedFilter;

use crate::buffer::count;
use crate::gemm::patches::{Patches, stays_inside};
use crate::gemm::{
    Arrangement, Instructions, Matrix, Panels, QuantizedMatrix, QuantizedWeights, product,
};
use crate::quantize::Grid;
use crate::simd::LANES;
use crate::strided::{copy_block, fill};
use crate::{
    Epilogue, Floats, Image, Quantization, Result, Strided, Window, parallel, suits_planes,
};
use depthwise::Depthwise;
use dots::Dots;
use winograd::Winograd;

/// With fewer channels, padding a copy of the image is cheaper than visiting each tap apart.
const FEW_CHANNELS: usize = 16;

/// A group with fewer inputs and outputs than this may be convolved along its rows.
const FEW_IN_GROUP: usize = 8;

/// What a filter was packed for.
#[derive(Clone, Copy)]
struct Shape {
    groups: usize,
    /// Both over all groups.
    inputs: usize,
    outputs: usize,
    kernel: [usize; 2],
}

impl Shape {
    /// From `[outputs, inputs / groups, height, width]`.
    fn new([outputs, inputs, height, width]: [usize; 4], groups: usize) -> Self {
        assert!(
            outputs.is_multiple_of(groups),
            "the groups do not divide the filters"
        );
        Self {
            groups,
            inputs: inputs * groups,
            outputs,
            kernel: [height, width],
        }
    }

    fn check(&self, channels: usize, window: &Window) {
        let fits =
            channels == self.inputs && window.kernel == self.kernel && !window.output.contains(&0);
        assert!(fits, "the filter does not fit the image and the window");
    }

    /// The inputs and the outputs.
    fn per_group(&self) -> [usize; 2] {
        [self.inputs / self.groups, self.outputs / self.groups]
    }

    fn is_depthwise(&self) -> bool {
        self.groups == self.inputs
            && self.groups == self.outputs
            && self.groups >= depthwise::LEAST_CHANNELS
    }

    /// # Safety
    /// The weights must have this shape's groups and outputs, and for each tap a group's share of the image's channels.
    unsafe fn convolve(
        &self,
        x: Image,
        weights: &dyn Panels,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<Floats> {
        let narrow = self.groups == 1
            && x.channels < FEW_CHANNELS
            && window.kernel[1] > 1
            && window.dilations[1] == 1;
        let (padded, mut x, mut window) = (narrow && !stays_inside(&x, window), x, *window);
        let reach = window.reach(1, window.output[1]);
        let copy;
        if padded && reach.max(window.before[1]) < 2 * x.size[1] + window.kernel[1] {
            let width = reach.max(window.before[1] + x.size[1]);
            copy = widen(x, window.before[1], width, weights.padding())?;
            (x, window.before[1]) = (
                Image::new(&copy, [x.batch, x.size[0], width, x.channels]),
                0,
            );
        }
        let patches = Patches::new(x, &window, self.groups)?.padded_with(weights.padding());
        // SAFETY: the caller's promise.
        unsafe {
            product(
                &patches,
                weights,
                [self.groups, self.outputs / self.groups],
                epilogue,
            )
        }
    }
}

/// The starts of whole vectors that cover `len` floats, at least a vector. The last may overlap.
#[inline(always)]
fn whole_vectors(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(move |vector| (vector * LANES).min(len - LANES))
}

/// Pads each line to `width` pixels, `before` of them ahead of it.
fn widen(x: Image, before: usize, width: usize, padding: f32) -> Result<Floats> {
    let (line, before, pitch) = (
        x.size[1] * x.channels,
        before * x.channels,
        count(&[width, x.channels])?,
    );
    let (lines, after) = (
        x.data.len() / line,
        pitch.checked_sub(before + line).expect("room for the line"),
    );
    // SAFETY: the three parts make up each line of the result.
    unsafe {
        let (result, out) = Floats::uninit(&[lines, pitch])?;
        parallel::for_ranges(lines, pitch.saturating_mul(parallel::TOUCH), &|lines| {
            for (from, to) in lines.map(|at| (x.data[at * line..].as_ptr(), out.at(at * pitch))) {
                fill(to, before, padding);
                copy_block(from, [0, 1], to.add(before), 0, [1, line]);
                fill(to.add(before + line), after, padding);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

enum Method {
    Direct(Matrix),
    Dots(Dots),
    /// With several outputs for each input, it takes an image in which the channels repeat.
    Depthwise(Depthwise),
    Winograd(Winograd),
}

impl Method {
    fn pack(weights: &Strided, shape: Shape, unit_steps: bool) -> Result<Self> {
        let [inputs, outputs] = shape.per_group();
        if inputs == 1 && outputs < FEW_IN_GROUP && shape.outputs >= depthwise::LEAST_CHANNELS {
            let taps = weights.permute(&[2, 3, 1, 0]).copy()?;
            return Ok(Self::Depthwise(Depthwise::new(taps, shape.outputs)));
        }
        let (by_tap, mut spare) = (weights.permute(&[0, 2, 3, 1]), None);
        let is_long = inputs >= LANES || shape.groups == 1 && inputs * shape.kernel[1] >= 2 * LANES;
        if outputs <= LANES && is_long {
            return Ok(Self::Dots(Dots {
                weights: by_tap.copy()?,
                columns: outputs,
            }));
        }
        let dims = [shape.groups, outputs, weights.len() / shape.outputs];
        let matrix = Matrix::pack_groups(
            &Strided::dense(by_tap.slice_or_copy(&mut spare)?, &dims).permute(&[0, 2, 1]),
        )?;
        drop(spare);
        let is_plain = unit_steps && shape.groups == 1 && shape.kernel == [3, 3];
        Ok(if is_plain && winograd::pays(inputs, outputs) {
            Self::Winograd(Winograd::new(matrix)?)
        } else {
            Self::Direct(matrix)
        })
    }
}

pub struct Filter {
    shape: Shape,
    method: Method,
    /// The weights as they came, if the groups are small enough for `conv_planes`.
    for_planes: Option<Floats>,
}

impl Filter {
    /// Takes `[outputs, inputs / groups, height, width]`. `unit_steps` promises strides and dilations of one.
    pub fn pack(weights: &Strided, groups: usize, unit_steps: bool) -> Result<Self> {
        let shape = Shape::new(weights.shape().0, groups);
        let [inputs, outputs] = shape.per_group();
        let is_small = outputs <= LANES || inputs.max(outputs) < FEW_IN_GROUP;
        Ok(Self {
            shape,
            method: Method::pack(weights, shape, unit_steps)?,
            for_planes: is_small.then(|| weights.copy()).transpose()?,
        })
    }

    pub fn outputs(&self) -> usize {
        self.shape.outputs
    }

    /// Whether `conv_planes` takes this `[batch, channels, height, width]`, and is faster than `conv`.
    pub fn prefers_planes(&self, x: &Strided, window: &Window) -> bool {
        let ([_, _, size @ ..], _) = x.shape::<4>();
        // The padding is written out, so it must not dwarf the image.
        let is_compact = |axis: usize| {
            window.reach(axis, window.output[axis]) / 4 <= size[axis] + window.kernel[axis]
        };
        let (width, is_strided) = (window.output[1], window.strides[1] > 2);
        let is_faster = match self.method {
            Method::Depthwise(_) => suits_planes(x) && !is_strided,
            Method::Dots(_) => suits_planes(x) && !is_strided && width >= 2 * LANES,
            _ => width >= LANES && self.shape.per_group()[0] < FEW_IN_GROUP,
        };
        self.for_planes.is_some() && is_compact(0) && is_compact(1) && is_faster
    }

    /// Takes `[batch, channels, height, width]` with any strides, and gives that order too.
    pub fn conv_planes(&self, x: &Strided, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        let weights = self
            .for_planes
            .as_ref()
            .expect("a filter with small groups");
        planes::conv(x, (&self.shape, weights), window, epilogue)
    }

    /// Takes `[batch, height, width, channels]` with any strides.
    pub fn conv(&self, x: &Strided, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        let (shape, (dims, _), mut spare) = (self.shape, x.shape(), None);
        shape.check(dims[3], window);
        let repeats = matches!(self.method, Method::Depthwise(_)) && shape.inputs < shape.outputs;
        // Whatever copies the image first takes a dense one.
        let x = match Image::spaced(x).filter(|x| x.channels >= FEW_CHANNELS && !repeats) {
            Some(spaced) => spaced,
            None => Image::new(x.slice_or_copy(&mut spare)?, dims),
        };
        match &self.method {
            Method::Direct(matrix)
                if shape.groups == 1 && toom_cook::pays(&x, shape.outputs, window) =>
            {
                toom_cook::conv(x, matrix, window, epilogue)
            }
            // SAFETY: the matrix was packed for this shape, which fits the image.
            Method::Direct(matrix) => unsafe { shape.convolve(x, matrix, window, epilogue) },
            // SAFETY: so were these weights.
            Method::Dots(dots) => unsafe { shape.convolve(x, dots, window, epilogue) },
            Method::Depthwise(filter) if repeats => {
                let dims = [x.data.len(), shape.outputs / shape.inputs];
                count(&dims)?;
                let repeated = Strided::new(x.data, 0, &dims, &[1, 0]).copy()?;
                let x = Image::new(&repeated, [x.batch, x.size[0], x.size[1], shape.outputs]);
                filter.conv(x, window, None, epilogue)
            }
            Method::Depthwise(filter) => filter.conv(x, window, None, epilogue),
            Method::Winograd(filter) => filter.conv(x, window, epilogue),
        }
    }
}

enum QuantizedMethod {
    Direct(QuantizedMatrix),
    /// Whole numbers as floats, `[taps, channels]`, and a scale for each channel. Such a filter is tiny.
    Depthwise(Depthwise, Vec<f32>),
}

pub struct QuantizedFilter {
    shape: Shape,
    method: QuantizedMethod,
}

impl QuantizedFilter {
    /// `dims` is `[outputs, inputs / groups, height, width]`.
    pub fn pack(weights: QuantizedWeights, dims: [usize; 4], groups: usize) -> Result<Self> {
        // Floats hold the sum of this many products of two 8-bit differences exactly.
        const EXACT_TAPS: usize = (1 << f32::MANTISSA_DIGITS) / (255 * 255);
        let (shape, taps) = (Shape::new(dims, groups), dims[2] * dims[3]);
        assert!(
            weights.scales.len() == shape.outputs,
            "one scale for each output"
        );
        let method = if shape.is_depthwise() && taps <= EXACT_TAPS {
            let centered = |(at, &value): (usize, &i8)| {
                f32::from(value) - f32::from(weights.zero_points[at / taps])
            };
            let values: Vec<f32> = weights.values.iter().enumerate().map(centered).collect();
            let by_tap = Strided::dense(&values, &[groups, taps])
                .permute(&[1, 0])
                .copy()?;
            QuantizedMethod::Depthwise(Depthwise::new(by_tap, groups), weights.scales.to_vec())
        } else {
            let arrangement = Arrangement {
                groups,
                taps,
                inputs: dims[1],
                column_step: dims[1] * taps,
                tap_step: 1,
                input_step: taps,
            };
            let matrix =
                QuantizedMatrix::pack_groups(weights, arrangement, Instructions::fastest())?;
            QuantizedMethod::Direct(matrix)
        };
        Ok(Self { shape, method })
    }

    pub fn outputs(&self) -> usize {
        self.shape.outputs
    }

    /// Quantises `x`, sums the integer products exactly, and multiplies by both scales. Padding holds the zero point.
    pub fn conv(
        &self,
        x: Image,
        how: Quantization,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<Floats> {
        self.shape.check(x.channels, window);
        let grid = Grid::new(how, x.data);
        match &self.method {
            QuantizedMethod::Direct(matrix) => {
                matrix.on_grid(x.data, grid, &|words, run, weights| {
                    let x = Image::new(
                        words,
                        [x.batch, x.size[0], x.size[1], self.shape.groups * run],
                    );
                    // SAFETY: the matrix was packed for this shape, in words as the image now is.
                    unsafe { self.shape.convolve(x, weights, window, epilogue) }
                })
            }
            QuantizedMethod::Depthwise(filter, scales) => {
                let scales: Vec<f32> = scales.iter().map(|scale| scale * grid.scale).collect();
                filter.conv(
                    Image {
                        data: &grid.floats(x.data)?,
                        ..x
                    },
                    window,
                    Some(&scales),
                    epilogue,
                )
            }
        }
    }
}
