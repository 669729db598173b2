//! Linear Resize of integers along two or three axes at once, line by line. A line is all from the last of those on.

use std::ops::Range;

use bytemuck::Pod;
use onnx_kiln_kernels::unfused::{add_corners, add_exactly, truncate};

use super::integers::{Dense, Tap, neighbours};
use super::*;

/// Where the two corners of each element of a line lie in a line of the input, and their weights.
struct Columns {
    positions: [Vec<u32>; 2],
    weights: [Vec<f32>; 2],
}

impl Columns {
    fn new(cells: &[[Tap; 2]], inner: usize) -> Result<Self> {
        let len = cells.len() * inner;
        let mut columns = Self {
            positions: [zeroed(len)?, zeroed(len)?],
            weights: [zeroed(len)?, zeroed(len)?],
        };
        for at in 0..len {
            for (side, tap) in cells[at / inner].iter().enumerate() {
                columns.positions[side][at] = (tap.position * inner + at % inner) as u32;
                columns.weights[side][at] = tap.weight;
            }
        }
        Ok(columns)
    }
}

/// Both corners of each element of a line, from one line of the input.
struct Gathered {
    line: Option<usize>,
    corners: [Vec<f32>; 2],
}

fn gather<T: Pod>(line: &[u8], positions: &[u32], to: &mut [f32], widen: impl Fn(T) -> f32) {
    let line: &[T] = bytemuck::cast_slice(line);
    for (to, &position) in to.iter_mut().zip(positions) {
        *to = widen(line[position as usize]);
    }
}

/// The lines of the input, of which the last few that were gathered are kept.
struct Lines<'a> {
    x: &'a Value,
    /// The bytes of one.
    pitch: usize,
    columns: Columns,
    recent: Vec<Gathered>,
    oldest: usize,
}

impl Lines<'_> {
    /// Adds a line's corners, where `factors` are its weights along the other axes.
    fn add(&mut self, line: usize, factors: [f32; 2], sums: &mut [f32]) {
        let found = self.recent.iter().position(|kept| kept.line == Some(line));
        let slot = found.unwrap_or(self.oldest);
        if found.is_none() {
            self.oldest = (slot + 1) % self.recent.len();
            self.recent[slot].line = Some(line);
            let bytes = &self.x.buffer()[line * self.pitch..][..self.pitch];
            for (to, positions) in self.recent[slot]
                .corners
                .iter_mut()
                .zip(&self.columns.positions)
            {
                match self.x.dtype() {
                    Dtype::U8 => gather::<u8>(bytes, positions, to, f32::from),
                    Dtype::I8 => gather::<i8>(bytes, positions, to, f32::from),
                    _ => gather::<i32>(bytes, positions, to, |element| element as f32),
                }
            }
        }
        let corners = self.recent[slot].corners.each_ref().map(Vec::as_slice);
        let weights = self.columns.weights.each_ref().map(Vec::as_slice);
        add_corners(sums, corners, weights, factors);
    }
}

/// Interpolates between the corners of a cell along all of `axes`, which are neighbours. With `fixed_point` there are
/// two, places have ten binary digits, sums are exact, and the results are cut towards zero.
pub(super) fn between_corners(
    x: &Value,
    resized: &[Axis],
    axes: Range<usize>,
    fixed_point: bool,
) -> Result<Dense> {
    let cells = |axis: usize| -> Vec<[Tap; 2]> {
        let size = x.dims()[axis];
        let cell = |source: f32| match fixed_point {
            true => neighbours((source * 1024.0).trunc() / 1024.0, size),
            false => neighbours(source, size),
        };
        match resized.iter().find(|resized| resized.axis == axis) {
            Some(resized) => resized.sources.iter().copied().map(cell).collect(),
            None => (0..size).map(|position| cell(position as f32)).collect(),
        }
    };
    let last = axes.end - 1;
    let (height, rows) = (x.dims()[last - 1], cells(last - 1));
    let (depth, slices) = match axes.len() {
        3 => (x.dims()[axes.start], cells(axes.start)),
        _ => (1, vec![[Tap::FIRST; 2]]),
    };
    let slice_sides = axes.len() - 1;

    let mut dims = x.dims().to_vec();
    resized
        .iter()
        .for_each(|axis| dims[axis.axis] = axis.sources.len());
    let inner: usize = dims[axes.end..].iter().product();
    let len = dims[last] * inner;
    let mut result = Dense::zeros(dims)?;
    let unused = |_| {
        let corners = [zeroed(len)?, zeroed(len)?];
        Ok(Gathered {
            line: None,
            corners,
        })
    };
    let is_dense = x.layout().is_contiguous() && x.layout().offset == 0;
    let dense = match is_dense {
        true => x.clone(),
        false => Value::from_bytes(x.dtype(), x.dims(), x.to_bytes()?),
    };
    let mut lines = Lines {
        x: &dense,
        pitch: x.dims()[last] * inner * (x.dtype().bits() / 8),
        columns: Columns::new(&cells(last), inner)?,
        recent: (0..2 * slice_sides).map(unused).collect::<Result<_>>()?,
        oldest: 0,
    };

    let mut exact_sums: Vec<f64> = zeroed(if fixed_point { len } else { 0 })?;
    for (at, sums) in result.elements.chunks_mut(len).enumerate() {
        let (volume, plane) = (
            at / rows.len() / slices.len(),
            at / rows.len() % slices.len(),
        );
        exact_sums.fill(0.0);
        for slice in &slices[plane][..slice_sides] {
            for row in &rows[at % rows.len()] {
                let line = (volume * depth + slice.position) * height + row.position;
                if fixed_point {
                    // Along one axis, a float32 still holds the sum exactly.
                    sums.fill(0.0);
                    lines.add(line, [1.0; 2], sums);
                    add_exactly(&mut exact_sums, sums, row.weight);
                } else {
                    lines.add(line, [row.weight, slice.weight], sums);
                }
            }
        }
        if fixed_point {
            truncate(sums, &exact_sums);
        }
    }
    Ok(result)
}
