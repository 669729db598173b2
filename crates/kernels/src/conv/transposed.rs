//! Transposed convolutions: one product gives what each input pixel adds under each tap, and each output sums its share.

use core::ops::Range;

use crate::buffer::{count, filled};
use crate::elementwise::Finish;
use crate::gemm::patches::Patches;
use crate::gemm::{Matrix, product};
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, for_vectors};
use crate::strided::copy_block;
use crate::{Epilogue, Floats, Image, Result, Strided, Window};

pub struct TransposedFilter {
    /// Each group's columns are `[height, width, outputs / groups]`.
    matrix: Matrix,
    kernel: [usize; 2],
}

/// For each output position of one axis, the offsets of the terms that reach it.
struct Reaching {
    starts: Vec<usize>,
    offsets: Vec<usize>,
}

impl Reaching {
    /// `steps` are the distances between the terms of neighbouring inputs and of neighbouring taps.
    fn new(window: &Window, axis: usize, inputs: usize, steps: [usize; 2]) -> Result<Self> {
        let mut starts = filled(window.output[axis] + 1, 0)?;
        let mut offsets = Vec::new();
        offsets
            .try_reserve_exact(count(&[inputs, window.kernel[axis]])?)
            .map_err(|_| crate::OutOfMemory)?;
        for (output, end) in starts[1..].iter_mut().enumerate() {
            for tap in 0..window.kernel[axis] {
                let Some(spread) =
                    (output + window.before[axis]).checked_sub(tap * window.dilations[axis])
                else {
                    break;
                };
                let input = spread / window.strides[axis];
                if input * window.strides[axis] == spread && input < inputs {
                    offsets.push(input * steps[0] + tap * steps[1]);
                }
            }
            *end = offsets.len();
        }
        Ok(Self { starts, offsets })
    }

    fn at(&self, output: usize) -> &[usize] {
        &self.offsets[self.starts[output]..self.starts[output + 1]]
    }

    /// Adds `run` floats of each term to the outputs that it reaches, which lie `pitch` apart.
    ///
    /// # Safety
    /// Those terms must be readable, and those outputs readable and writable.
    #[inline(never)]
    unsafe fn add(
        &self,
        terms: *const f32,
        outputs: Range<usize>,
        (mut to, pitch): (*mut f32, usize),
        run: usize,
    ) {
        for output in outputs {
            for &offset in self.at(output) {
                // SAFETY: the caller's promise.
                for_vectors!(run, |at, n| unsafe {
                    let sum = F32s::load_some(to.add(at), n, 0.0)
                        + F32s::load_some(terms.add(offset + at), n, 0.0);
                    sum.store_some(to.add(at), n)
                });
            }
            to = to.wrapping_add(pitch);
        }
    }
}

impl TransposedFilter {
    /// Takes `[inputs, outputs / groups, height, width]`.
    pub fn pack(weights: &Strided, groups: usize) -> Result<Self> {
        let ([inputs, _, height, width], _) = weights.shape();
        let by_tap = weights.permute(&[0, 2, 3, 1]).copy()?;
        let matrix = Matrix::pack_groups(&Strided::dense(
            &by_tap,
            &[groups, inputs / groups, by_tap.len() / inputs],
        ))?;
        Ok(Self {
            matrix,
            kernel: [height, width],
        })
    }

    pub fn outputs(&self) -> usize {
        self.matrix.groups * self.matrix.columns / (self.kernel[0] * self.kernel[1])
    }

    /// Output positions that no input reaches hold the bias alone.
    pub fn conv(&self, x: Image, window: &Window, epilogue: &Epilogue) -> Result<Floats> {
        let Matrix {
            groups,
            depth,
            columns,
            ..
        } = self.matrix;
        assert!(
            x.channels == groups * depth && window.kernel == self.kernel,
            "the filter does not fit the image"
        );
        let patches = Patches::new(x, &Window::pointwise(x.size), groups)?;
        // SAFETY: each group of the image's channels is as deep as the matrix.
        let terms = unsafe { product(&patches, &self.matrix, [groups, columns], &Epilogue::NONE)? };
        let (outputs, pixel, [height, width]) = (self.outputs(), groups * columns, window.output);
        let run = outputs / groups;
        let down = Reaching::new(
            window,
            0,
            x.size[0],
            [x.size[1] * pixel, self.kernel[1] * run],
        )?;
        let across = Reaching::new(window, 1, x.size[1], [pixel, run])?;
        let pixels = count(&[x.batch, height, width])?;
        // SAFETY: the ranges cover the result's pixels once, and the offsets name terms of the same image.
        unsafe {
            let (result, out) = Floats::uninit(&[pixels, outputs])?;
            let (finish, zeros) = (
                Finish::new(epilogue, pixels, outputs),
                filled(outputs, 0.0)?,
            );
            let bias = finish.bias.unwrap_or(&zeros);
            parallel::for_ranges(pixels, (outputs + 8) * 2 * TOUCH, &|range| {
                let mut position = range.start;
                while position < range.end {
                    let (image, [y, first]) = window.locate(position);
                    let line = first..width.min(first + range.end - position);
                    for (group, bias) in bias.chunks_exact(run).enumerate() {
                        let terms = terms
                            .as_ptr()
                            .add(image * (terms.len() / x.batch) + group * columns);
                        let to = (out.at(position * outputs + group * run), outputs);
                        copy_block(bias.as_ptr(), [0, 1], to.0, outputs, [line.len(), run]);
                        down.at(y).iter().for_each(|&offset| {
                            across.add(terms.add(offset), line.clone(), to, run)
                        });
                    }
                    position += line.len();
                }
                finish.apply(out, range, 0..outputs);
                Ok(())
            })?;
            Ok(result)
        }
    }
}
