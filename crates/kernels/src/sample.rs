//! Reads an image between its pixels.

use crate::buffer::Out;
use crate::parallel::{self, TOUCH};
use crate::{Floats, Image, Result};

/// The two whole positions around a coordinate with their weights, less those that lie outside or weigh nothing.
fn neighbours(coordinate: f32, size: usize) -> impl Iterator<Item = (usize, f32)> {
    let below = coordinate.floor();
    let fraction = coordinate - below;
    let counts = move |&(position, weight): &(f32, f32)| {
        position >= 0.0 && (position as usize) < size && weight > 0.0
    };
    let both = [(below, 1.0 - fraction), (below + 1.0, fraction)];
    both.into_iter()
        .filter(counts)
        .map(|(position, weight)| (position as usize, weight))
}

fn interpolate(x: Image, image: usize, [row, column]: [f32; 2], result: &mut [f32]) {
    let [height, width] = x.size;
    result.fill(if row.is_nan() || column.is_nan() {
        f32::NAN
    } else {
        0.0
    });
    for (row, row_weight) in neighbours(row, height) {
        for (column, column_weight) in neighbours(column, width) {
            let pixel = &x.data[((image * height + row) * width + column) * x.channels..];
            let weight = row_weight * column_weight;
            result
                .iter_mut()
                .zip(pixel)
                .for_each(|(sum, value)| *sum += weight * value);
        }
    }
}

/// Interpolates linearly at points whose `rows` and `columns` are `[batch, points]`, counted in pixels. Zeros surround
/// the image. Gives `[batch, points, channels]`.
pub fn sample(x: Image, rows: &[f32], columns: &[f32]) -> Result<Floats> {
    assert!(
        rows.len() == columns.len() && rows.len().is_multiple_of(x.batch),
        "the points do not fit the images"
    );
    let per_image = rows.len() / x.batch;
    let mut result = Floats::zeros(&[rows.len(), x.channels])?;
    let out = Out(result.as_mut_ptr());
    parallel::for_ranges(
        rows.len(),
        x.channels.saturating_mul(4 * TOUCH),
        &|points| {
            for point in points {
                // SAFETY: the result has this many channels for each point, and each point is in one range.
                let pixel = unsafe {
                    core::slice::from_raw_parts_mut(out.at(point * x.channels), x.channels)
                };
                interpolate(x, point / per_image, [rows[point], columns[point]], pixel);
            }
            Ok(())
        },
    )?;
    Ok(result)
}
