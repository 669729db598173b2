//! Convolutions whose groups have too few channels to fill a vector. The vectors lie along the rows instead.

use core::ops::Range;

use super::Shape;
use crate::buffer::count;
use crate::elementwise::Finish;
use crate::gemm::even_step;
use crate::parallel::{self, part};
use crate::strided::{copy_block, fill};
use crate::terms::{Sum, Terms};
use crate::{Epilogue, Floats, Result, Strided, Window};

/// About how many inputs one task pads, and the most columns of the result that it takes.
const TASK_VALUES: usize = 16 * 1024;
const TASK_COLUMNS: usize = 2048;

/// Copies what the windows at these lines and columns cover of one plane, with zeros for the padding.
///
/// # Safety
/// The plane must have this size and these steps, and rows that start `pitch` apart must be writable.
unsafe fn pad(
    (plane, size, steps): (*const f32, [usize; 2], [isize; 2]),
    window: &Window,
    places: &[Range<usize>; 2],
    (to, pitch): (*mut f32, usize),
) {
    let [lines, columns] = [0, 1].map(|axis| window.inputs(axis, &places[axis], size[axis]));
    let [height, width] = [0, 1].map(|axis| window.reach(axis, places[axis].len()));
    // SAFETY: the lines and columns lie both in the plane and under the windows.
    unsafe {
        if lines.is_empty() || columns.is_empty() {
            return fill(to, height * pitch, 0.0);
        }
        let top = lines
            .start
            .wrapping_sub(window.input(0, places[0].start, 0));
        let left = columns
            .start
            .wrapping_sub(window.input(1, places[1].start, 0));
        let (bottom, right) = (top + lines.len(), left + columns.len());
        fill(to, top * pitch, 0.0);
        for row in (top..bottom).map(|line| to.add(line * pitch)) {
            fill(row, left, 0.0);
            fill(row.add(right), width - right, 0.0);
        }
        fill(to.add(bottom * pitch), (height - bottom) * pitch, 0.0);
        let from =
            plane.offset(lines.start as isize * steps[0] + columns.start as isize * steps[1]);
        let inside = [lines.len(), columns.len()];
        copy_block(from, steps, to.add(top * pitch + left), pitch, inside);
    }
}

/// Takes `[batch, channels, height, width]` and `[outputs, inputs / groups, height, width]`, and gives channels first.
pub fn conv(
    x: &Strided,
    (shape, weights): (&Shape, &[f32]),
    window: &Window,
    epilogue: &Epilogue,
) -> Result<Floats> {
    let ([batch, channels, size @ ..], [_, _, steps @ ..]) = x.shape::<4>();
    shape.check(channels, window);
    let [inputs, outputs] = shape.per_group();
    let ([height, width], depth) = (window.output, inputs * window.taps());
    assert!(
        epilogue.bias.is_none_or(|bias| bias.len() == shape.outputs),
        "one bias for each channel"
    );

    let most_columns = (TASK_VALUES / inputs).clamp(TASK_COLUMNS / 16, TASK_COLUMNS);
    let column_step = even_step(width, most_columns.max(window.span(1)), 1);
    let padded_line = window.reach(1, column_step);
    let lines_that_fit = TASK_VALUES / count(&[inputs, padded_line, window.strides[0]])?;
    let line_step = even_step(height, lines_that_fit.max(2 * window.span(0)), 1);
    // Windows that need no padding read a dense input where it lies.
    let is_inside = |axis: usize| {
        window.before[axis] == 0 && window.reach(axis, window.output[axis]) <= size[axis]
    };
    let in_place = x.as_slice().filter(|_| is_inside(0) && is_inside(1));
    let [plane_lines, pitch] = match in_place {
        Some(_) => size,
        None => [window.reach(0, line_step), padded_line],
    };
    let plane_len = count(&[plane_lines, pitch])?;
    let padded_len = if in_place.is_some() {
        0
    } else {
        count(&[inputs, plane_len])?
    };
    let offset = |at: usize| {
        let (input, tap) = (at / window.taps(), at % window.taps());
        let down = tap / window.kernel[1] * window.dilations[0];
        let across = tap % window.kernel[1] * window.dilations[1];
        input * plane_len + down * pitch + across
    };
    let offsets: Vec<usize> = (0..depth).map(offset).collect();
    let (bands, segments) = (height.div_ceil(line_step), width.div_ceil(column_step));
    // SAFETY: the tasks cover the result once, and each pads all that its windows cover.
    unsafe {
        let (result, out) = Floats::uninit(&[batch, shape.outputs, height, width])?;
        let unbiased = Epilogue {
            bias: None,
            ..*epilogue
        };
        let finish = Finish::new(&unbiased, batch * shape.outputs * height, width);
        let tasks = batch * shape.groups * bands * segments;
        let cost = (line_step * column_step * outputs).saturating_mul(depth + parallel::TOUCH);
        parallel::for_ranges(tasks, cost, &|tasks| {
            let (_padded, padded) = Floats::uninit(&[padded_len])?;
            for task in tasks {
                let (band, segment) = (task / segments % bands, task % segments);
                let places = [
                    part(band, line_step, height),
                    part(segment, column_step, width),
                ];
                // Groups count on through the batch.
                let group = task / segments / bands;
                let from = if let Some(dense) = in_place {
                    let [y, x] = [0, 1].map(|axis| window.input(axis, places[axis].start, 0));
                    dense
                        .as_ptr()
                        .add(group * inputs * plane_len + y * pitch + x)
                } else {
                    for input in 0..inputs {
                        let plane = (x.address(2, group * inputs + input), size, steps);
                        pad(
                            plane,
                            window,
                            &places,
                            (padded.at(input * plane_len), pitch),
                        );
                    }
                    padded.at(0).cast_const()
                };
                let [lines, columns] = places;
                for plane in group * outputs..(group + 1) * outputs {
                    let output = plane % shape.outputs;
                    let sum = Sum {
                        start: epilogue.bias.map_or(0.0, |bias| bias[output]),
                        ..Sum::weighted(&weights[output * depth..])
                    };
                    let rows = plane * height + lines.start..plane * height + lines.end;
                    for (line, row) in rows.clone().enumerate() {
                        let terms = Terms {
                            from: from.add(line * window.strides[0] * pitch),
                            offsets: &offsets,
                            stride: window.strides[1],
                        };
                        terms.sum(&sum, out.at(row * width + columns.start), columns.len());
                    }
                    finish.apply(out, rows, columns.clone());
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}
