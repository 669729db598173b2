//! Softmax and normalisation, over the rows of a matrix.

use crate::math::Exp;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, LANES, for_vectors};
use crate::{Floats, Result};

/// Lets `write` fill each row of a result like `x`.
///
/// # Safety
/// It must write `columns` floats at the address that it is given, and nothing else.
unsafe fn map_rows(
    x: &[f32],
    columns: usize,
    write: &(dyn Fn(&[f32], *mut f32) + Sync),
) -> Result<Floats> {
    assert!(
        x.len().is_multiple_of(columns),
        "the data is not whole rows"
    );
    // SAFETY: the ranges cover all rows.
    let (result, out) = unsafe { Floats::uninit(&[x.len()])? };
    parallel::for_ranges(
        x.len() / columns,
        columns.saturating_mul(2 * TOUCH),
        &|rows| {
            rows.for_each(|row| write(&x[row * columns..][..columns], out.at(row * columns)));
            Ok(())
        },
    )?;
    Ok(result)
}

/// Writes `exp(y - max(y))` for `y = x · scale + mask`, and returns the sum.
///
/// # Safety
/// `len` floats must be readable at `x` and `mask`, and writable at `to`, which may be `x`.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub(crate) unsafe fn exponentials(
    x: *const f32,
    scale: f32,
    mask: Option<*const f32>,
    to: *mut f32,
    len: usize,
) -> f32 {
    let (scale, mut greatest, mut total) = (
        F32s::splat(scale),
        F32s::splat(f32::NEG_INFINITY),
        F32s::zero(),
    );
    // SAFETY: every access is within `len`.
    unsafe {
        for_vectors!(len, |at, n| {
            // Spare lanes repeat a value, which leaves the maximum as it is.
            let mut y = F32s::load_some(x.add(at), n, *x.add(at)) * scale;
            if let Some(mask) = mask {
                y = y + F32s::load_some(mask.add(at), n, *mask.add(at));
            }
            y.store_some(to.add(at), n);
            greatest = y.at_least(greatest)
        });
        let (greatest, exp) = (
            greatest.across(
                #[inline(always)]
                |a, b| a.at_least(b),
            ),
            Exp::new(),
        );
        for_vectors!(len, |at, n| {
            let power = exp.of(F32s::load_some(to.add(at), n, f32::NEG_INFINITY) - greatest);
            power.store_some(to.add(at), n);
            total = total + power
        });
    }
    total.sum()
}

/// # Safety
/// `len` floats must be readable and writable.
#[inline]
pub(crate) unsafe fn divide(row: *mut f32, len: usize, divisor: f32) {
    let factor = F32s::splat(1.0 / divisor);
    // SAFETY: the caller's promise.
    for_vectors!(len, |at, n| unsafe {
        (F32s::load_some(row.add(at), n, 0.0) * factor).store_some(row.add(at), n)
    });
}

pub fn softmax(x: &[f32], columns: usize) -> Result<Floats> {
    // SAFETY: `exponentials` fills the row.
    unsafe {
        map_rows(x, columns, &|row, to| {
            divide(
                to,
                columns,
                exponentials(row.as_ptr(), 1.0, None, to, columns),
            )
        })
    }
}

/// Layer normalisation, or RMS normalisation when not `centered`.
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    pub centered: bool,
    pub epsilon: f32,
    /// Both as long as a row.
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
}

/// The mean of `term` over a row, where `term(neutral)` is zero. Long rows are summed in blocks, for accuracy.
#[inline(always)]
fn mean(row: &[f32], neutral: f32, term: impl Fn(F32s) -> F32s) -> f32 {
    let mut total = 0.0;
    for block in row.chunks(4096) {
        let mut sums = [F32s::zero(); 4];
        let (groups, rest) = block.as_chunks::<{ 4 * LANES }>();
        for group in groups {
            sums = core::array::from_fn(|at| sums[at] + term(F32s::new(group.as_chunks().0[at])));
        }
        // SAFETY: the lanes that are read lie in `rest`.
        for_vectors!(rest.len(), |at, n| sums[0] = sums[0]
            + term(unsafe { F32s::load_some(rest[at..].as_ptr(), n, neutral) }));
        total += f64::from(((sums[0] + sums[1]) + (sums[2] + sums[3])).sum());
    }
    (total / row.len() as f64) as f32
}

impl Norm<'_> {
    pub fn apply(&self, x: &[f32], columns: usize) -> Result<Floats> {
        let fits = |values: Option<&[f32]>| values.is_none_or(|values| values.len() == columns);
        assert!(
            fits(self.scale) && fits(self.bias),
            "one scale and bias for each column"
        );
        // SAFETY: `row` fills the row, and the scale and the bias are as long.
        unsafe { map_rows(x, columns, &|row, to| self.row(row, to)) }
    }

    /// # Safety
    /// The scale, the bias and the room at `to` must be as long as the row.
    #[inline(never)]
    unsafe fn row(&self, row: &[f32], to: *mut f32) {
        let center = if self.centered {
            mean(row, 0.0, |x| x)
        } else {
            0.0
        };
        let shift = F32s::splat(center);
        let factor = F32s::splat(
            1.0 / (mean(row, center, |x| (x - shift) * (x - shift)) + self.epsilon).sqrt(),
        );
        // SAFETY: every access is within the row's length.
        for_vectors!(row.len(), |at, n| unsafe {
            let load = |values: &[f32]| F32s::load_some(values.as_ptr().add(at), n, 0.0);
            let y = (load(row) - shift) * factor;
            let y = self.scale.map_or(y, |scale| y * load(scale));
            self.bias
                .map_or(y, |bias| y + load(bias))
                .store_some(to.add(at), n)
        });
    }
}
