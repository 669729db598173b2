//! Transposed convolutions: one product gives what each input pixel adds under each tap, and each output sums its share.

use core::ops::Range;

use crate::buffer::{count, filled};
use crate::elementwise::Finish;
use crate::gemm::patches::Patches;
use crate::gemm::{Matrix, product};
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, LANES, for_vectors};
use crate::strided::{copy_block, fill};
use crate::{Epilogue, Floats, Image, Result, Strided, Window};

enum Weights {
    /// Each group's columns are `[height, width, outputs / groups]`.
    Matrix(Matrix),
    /// `[height, width, channels]`, where each group is one channel. Its terms are multiplied as they are added.
    Depthwise(Floats),
}

pub struct TransposedFilter {
    weights: Weights,
    kernel: [usize; 2],
    inputs: usize,
    outputs: usize,
}

/// What some pixels of a line of the input add under one tap: `run` terms each.
struct Spread {
    terms: *const f32,
    to: *mut f32,
    /// From pixel to pixel: among the terms, and in the result.
    steps: [usize; 2],
    pixels: usize,
    run: usize,
    /// Multiply the terms of each pixel.
    factors: Option<*const f32>,
}

impl Spread {
    /// # Safety
    /// The terms and the factors must be readable, and their places in the result readable and writable.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn add(&self) {
        let &Self {
            steps,
            run,
            factors,
            ..
        } = self;
        let pixel = |pixel: usize| {
            let terms = self.terms.wrapping_add(pixel * steps[0]);
            (terms, self.to.wrapping_add(pixel * steps[1]))
        };
        // SAFETY: the caller's promise.
        unsafe {
            if run < LANES && factors.is_none() {
                for at in 0..run {
                    for (terms, to) in (0..self.pixels).map(pixel) {
                        *to.add(at) += *terms.add(at);
                    }
                }
                return;
            }
            for (terms, to) in (0..self.pixels).map(pixel) {
                for_vectors!(run, |at, n| {
                    let load = |from: *const f32| F32s::load_some(from.add(at), n, 0.0);
                    let sum = match factors {
                        Some(factors) => load(terms).mul_add(load(factors), load(to)),
                        None => load(terms) + load(to),
                    };
                    sum.store_some(to.add(at), n)
                });
            }
        }
    }
}

impl TransposedFilter {
    /// Takes `[inputs, outputs / groups, height, width]`.
    pub fn pack(weights: &Strided, groups: usize) -> Result<Self> {
        let ([inputs, per_group, height, width], _) = weights.shape();
        let weights = if inputs == groups && per_group == 1 && groups > 1 {
            Weights::Depthwise(weights.permute(&[2, 3, 1, 0]).copy()?)
        } else {
            let by_tap = weights.permute(&[0, 2, 3, 1]).copy()?;
            let dims = [groups, inputs / groups, by_tap.len() / inputs];
            Weights::Matrix(Matrix::pack_groups(&Strided::dense(&by_tap, &dims))?)
        };
        Ok(Self {
            weights,
            kernel: [height, width],
            inputs,
            outputs: groups * per_group,
        })
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Output positions that no input reaches hold the bias alone.
    pub fn conv(&self, x: Image, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        assert!(
            x.channels == self.inputs && window.kernel == self.kernel,
            "the filter does not fit the image"
        );
        let products;
        let terms = match &self.weights {
            Weights::Matrix(matrix) => {
                let patches = Patches::new(x, &Window::pointwise(x.size), matrix.groups)?;
                let dims = [matrix.groups, matrix.columns];
                // SAFETY: each group of the image's channels is as deep as the matrix.
                products = unsafe { product(&patches, matrix, dims, &Epilogue::NONE)? };
                let [height, width] = x.size;
                Image::new(&products, [x.batch, height, width, dims[0] * dims[1]])
            }
            Weights::Depthwise(_) => x,
        };
        let (outputs, [height, width]) = (self.outputs, window.output);
        let pixels = count(&[x.batch, height, width])?;
        let overlap = window
            .taps()
            .div_ceil(window.strides[0] * window.strides[1]);
        // SAFETY: the ranges cover the result's pixels once.
        unsafe {
            let (result, out) = Floats::uninit(&[pixels, outputs])?;
            let (finish, zeros) = (
                Finish::new(epilogue, pixels, outputs),
                filled(outputs, 0.0)?,
            );
            let bias = finish.bias.unwrap_or(&zeros);
            parallel::for_ranges(pixels, (outputs + 1) * (overlap + TOUCH), &|range| {
                let to = out.at(range.start * outputs);
                match bias {
                    &[only] => fill(to, range.len(), only),
                    _ => copy_block(bias.as_ptr(), [0, 1], to, outputs, [range.len(), outputs]),
                }
                let mut position = range.start;
                while position < range.end {
                    let (image, [y, first]) = window.locate(position);
                    let columns = first..width.min(first + range.end - position);
                    let to = out.at(position * outputs);
                    position += columns.len();
                    self.add_terms((terms, image), window, y, columns, to);
                }
                finish.apply(out, range, 0..outputs);
                Ok(())
            })?;
            Ok(result)
        }
    }

    /// Adds all that reaches some columns of one line of the result, the first of which is at `to`.
    ///
    /// # Safety
    /// They must be readable and writable, and `terms` must be what `conv` makes for this filter.
    unsafe fn add_terms(
        &self,
        (terms, image): (Image, usize),
        window: &Window,
        y: usize,
        columns: Range<usize>,
        to: *mut f32,
    ) {
        let (outputs, [_, stride], [_, dilation]) =
            (self.outputs, window.strides, window.dilations);
        let (groups, factors) = match &self.weights {
            Weights::Matrix(matrix) => (matrix.groups, None),
            Weights::Depthwise(factors) => (1, Some(factors.as_ptr())),
        };
        let run = outputs / groups;

        for down in 0..self.kernel[0] {
            let spread = (y + window.before[0]).checked_sub(down * window.dilations[0]);
            let line = spread.filter(|spread| spread % window.strides[0] == 0);
            let line = line.map(|spread| spread / window.strides[0]);
            let Some(line) = line.filter(|&line| line < terms.size[0]) else {
                continue;
            };
            let line = terms.pixel(image, [line, 0], core::ptr::null());
            for across in 0..self.kernel[1] {
                // The first pixel that this tap takes to a column or past it.
                let reaching = |column: usize| {
                    let distance = (column + window.before[1]).saturating_sub(across * dilation);
                    distance.div_ceil(stride).min(terms.size[1])
                };
                let pixels = reaching(columns.start)..reaching(columns.end);
                if pixels.is_empty() {
                    continue;
                }
                let line = line.wrapping_add(pixels.start * terms.steps[2]);
                let column = window.input(1, pixels.start, across) - columns.start;
                for group in 0..groups {
                    let tap = (group * window.taps() + down * self.kernel[1] + across) * run;
                    let spread = Spread {
                        terms: line.wrapping_add(if factors.is_some() { 0 } else { tap }),
                        to: to.wrapping_add(column * outputs + group * run),
                        steps: [terms.steps[2], stride.wrapping_mul(outputs)],
                        pixels: pixels.len(),
                        run,
                        factors: factors.map(|all| all.wrapping_add(tap)),
                    };
                    // SAFETY: the caller's promise, and the line and the pixels lie in the image.
                    unsafe { spread.add() };
                }
            }
        }
    }
}
