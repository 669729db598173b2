//! Convolutions in which each channel has a filter of its own.

use super::sliding::{Factors, Sliding};
use crate::elementwise::Finish;
use crate::gemm::patches::Patches;
use crate::gemm::{COLUMNS, ROWS};
use crate::parallel::{self, part};
use crate::simd::{F32s, LANES};
use crate::{Epilogue, Floats, Image, Result, Window};

pub const LEAST_CHANNELS: usize = 8;
const _: () = assert!(LEAST_CHANNELS >= LANES);

/// Results in one task, which are still in the first-level cache for its epilogue.
const TASK_VALUES: usize = 4096;

pub struct Depthwise {
    /// `[taps, channels]`
    weights: Floats,
    channels: usize,
}

impl Depthwise {
    pub fn new(weights: Floats, channels: usize) -> Self {
        assert!(channels >= LEAST_CHANNELS);
        Self { weights, channels }
    }

    /// `scales` multiply the sums, ahead of the bias.
    pub fn conv(
        &self,
        x: Image,
        window: &Window,
        scales: Option<&[f32]>,
        epilogue: &Epilogue,
    ) -> Result<Floats> {
        let channels = self.channels;
        let fits = x.channels == channels && window.taps() * channels == self.weights.len();
        assert!(fits && scales.is_none_or(|scales| scales.len() == channels));
        if let Some(sliding) = Sliding::new(window) {
            let factors = Factors {
                weights: &self.weights,
                scales,
                bias: epilogue.bias,
                channels,
            };
            // SAFETY: all that was just checked, but for the bias, which the epilogue checks.
            return unsafe { sliding.conv(x, &factors, window, epilogue) };
        }
        let patches = Patches::new(x, window, channels)?;
        // SAFETY: the tasks cover the result's rows once, and all that `tile` reads has `channels` floats.
        unsafe {
            let (result, out) = Floats::uninit(&[patches.rows, channels])?;
            let finish = Finish::new(epilogue, patches.rows, channels);
            let step = (TASK_VALUES / channels).max(1).next_multiple_of(ROWS);
            let threads =
                parallel::threads_for((patches.rows * channels).saturating_mul(2 * patches.taps));
            parallel::for_each(patches.rows.div_ceil(step), threads, &|task| {
                let rows = part(task, step, patches.rows);
                let table = patches.table(rows.clone())?;
                for (first, taps) in rows
                    .clone()
                    .step_by(ROWS)
                    .zip(table.chunks_exact(patches.taps))
                {
                    self.tile(
                        taps,
                        [scales, finish.bias],
                        out.at(first * channels),
                        rows.end - first,
                    );
                }
                finish.apply(out, rows, 0..channels);
                Ok(())
            })?;
            Ok(result)
        }
    }

    /// All channels of up to `ROWS` pixels.
    ///
    /// # Safety
    /// There must be an entry for each tap. Its pointers, the scales, the bias and each of the `rows` pixels at `out`
    /// must have `channels` floats.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn tile(
        &self,
        taps: &[[*const f32; ROWS]],
        [scales, bias]: [Option<&[f32]>; 2],
        out: *mut f32,
        rows: usize,
    ) {
        let channels = self.channels;
        // The last channels overlap the ones before them. With few channels, so do the two vectors of a pair.
        let width = channels.clamp(LEAST_CHANNELS, COLUMNS);
        for first in (0..channels)
            .step_by(COLUMNS)
            .map(|first| first.min(channels - width))
        {
            // SAFETY: `width` channels from `first` on exist.
            unsafe {
                let load_pair =
                    |from: *const f32| [F32s::load(from), F32s::load(from.add(width - LANES))];
                let (mut sums, mut weights) =
                    ([[F32s::zero(); 2]; ROWS], self.weights.as_ptr().add(first));
                for pixels in taps {
                    let [left, right] = load_pair(weights);
                    weights = weights.wrapping_add(channels);
                    for (sum, pixel) in sums.iter_mut().zip(pixels) {
                        let values = load_pair(pixel.add(first));
                        *sum = [
                            values[0].mul_add(left, sum[0]),
                            values[1].mul_add(right, sum[1]),
                        ];
                    }
                }
                if let Some([left, right]) =
                    scales.map(|scales| load_pair(scales.as_ptr().add(first)))
                {
                    sums = sums.map(|sum| [sum[0] * left, sum[1] * right]);
                }
                if let Some([left, right]) = bias.map(|bias| load_pair(bias.as_ptr().add(first))) {
                    sums = sums.map(|sum| [sum[0] + left, sum[1] + right]);
                }
                for (row, [left, right]) in
                    sums.into_iter().enumerate().filter(|(row, _)| *row < rows)
                {
                    let to = out.add(row * channels + first);
                    left.store(to);
                    right.store(to.add(width - LANES));
                }
            }
        }
    }
}
