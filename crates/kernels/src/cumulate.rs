//! Running sums and products along the middle axis of `[outer, len, inner]`.

use bytemuck::Pod;

use crate::buffer::{count, filled};
use crate::parallel::{self, TOUCH, part};
use crate::{Bytes, Result};

/// How many columns run down the axis together. Their totals stay in the cache.
const STRIP: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Cumulation {
    pub dims: [usize; 3],
    /// Each total leaves out its own element.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Cumulation {
    /// The totals are float64, so a long axis gathers no error.
    pub fn sum_floats(&self, x: &[f32]) -> Result<Bytes> {
        self.run(
            x,
            0.0,
            |total, x| total + f64::from(x),
            |total| total as f32,
        )
    }

    /// They wrap around.
    pub fn sum_integers(&self, x: &[i64]) -> Result<Bytes> {
        self.run(x, 0, i64::wrapping_add, |total| total)
    }

    /// `join` adds an element to a total that starts as `neutral`, and `finish` makes an element of a total.
    pub fn run<T: Pod + Sync, Total: Copy + Sync>(
        &self,
        x: &[T],
        neutral: Total,
        join: impl Fn(Total, T) -> Total + Sync,
        finish: impl Fn(Total) -> T + Sync,
    ) -> Result<Bytes> {
        let [outer, len, inner] = self.dims;
        assert!(
            !x.is_empty() && count(&self.dims) == Ok(x.len()),
            "the dimensions do not match the data"
        );
        let strips = inner.div_ceil(STRIP);
        let (first_row, step) = match self.reverse {
            false => (0, inner as isize),
            true => (len - 1, -(inner as isize)),
        };
        let cost = (len * inner.min(STRIP)).saturating_mul(TOUCH);
        // SAFETY: each strip of each plane reads and writes its own columns, in every row.
        unsafe {
            let (result, out) = Bytes::uninit(x.len(), size_of::<T>())?;
            parallel::for_ranges(outer * strips, cost, &|range| {
                let mut totals = filled(inner.min(STRIP), neutral)?;
                for number in range {
                    let columns = part(number % strips, STRIP, inner);
                    let start = (number / strips * len + first_row) * inner + columns.start;
                    let mut from = x.as_ptr().add(start);
                    let mut to = out.byte(0).cast::<T>().add(start);
                    let mut rows = len;
                    if self.exclusive {
                        (0..columns.len()).for_each(|at| to.add(at).write(finish(neutral)));
                        (to, rows) = (to.wrapping_offset(step), len - 1);
                    }
                    if inner == 1 {
                        let mut total = neutral;
                        for _ in 0..rows {
                            total = join(total, *from);
                            to.write(finish(total));
                            (from, to) = (from.wrapping_offset(step), to.wrapping_offset(step));
                        }
                        continue;
                    }
                    let totals = &mut totals[..columns.len()];
                    totals.fill(neutral);
                    for _ in 0..rows {
                        for (at, total) in totals.iter_mut().enumerate() {
                            *total = join(*total, *from.add(at));
                            to.add(at).write(finish(*total));
                        }
                        (from, to) = (from.wrapping_offset(step), to.wrapping_offset(step));
                    }
                }
                Ok(())
            })?;
            Ok(result)
        }
    }
}
