//! Cuts regions of images into bins, and makes one pixel of each. The host lists a bin's pixels with their weights,
//! and the device combines them, so the images stay where they are.

use crate::backend::{Remap, Taps};
use crate::memory::zeroed;
use crate::ops::*;

/// About the most taps that wait on the host, and the most elements that one batch of them reads. This bounds the
/// memory of a backend that gathers the elements first.
const BATCH: usize = 1 << 22;
const MAX_TAPS_IN_BIN: usize = 1 << 24;

/// A row or column of the image.
#[derive(Clone, Copy)]
pub struct Tap {
    pub position: usize,
    pub weight: f32,
}

/// A bin holds the pixels where its rows and columns cross, each with the product of their weights.
pub struct Region {
    pub image: usize,
    /// For each row of bins.
    pub rows: Vec<Vec<Tap>>,
    /// For each column of bins.
    pub columns: Vec<Vec<Tap>>,
}

/// What becomes of the weighted pixels of a bin.
#[derive(Clone, Copy)]
pub struct Combining {
    /// Their largest, rather than their sum.
    pub takes_max: bool,
    /// The result if there are none.
    pub fill: f32,
}

/// Bins with equally many taps, which one kernel can compute.
struct Batch {
    taps: Taps,
    /// Their numbers among all bins.
    bins: Vec<usize>,
}

struct Combiner<'a> {
    cx: &'a Context<'a>,
    /// `[pixels of all images, channels]`, in row-major order.
    pixels: View,
    takes_max: bool,
    waiting: Vec<Batch>,
    waiting_taps: usize,
    /// Each is `[bins, channels]`, and together they have `row_count` rows.
    results: Vec<Value>,
    row_count: u32,
    /// For each bin, its row among the results.
    sources: Vec<u32>,
}

impl Combiner<'_> {
    fn channels(&self) -> usize {
        self.pixels.dims()[1]
    }

    /// Each tap's position is the number of a pixel.
    fn add(&mut self, bin: usize, count: usize, taps: impl Iterator<Item = Tap>) -> Result<()> {
        let found = self
            .waiting
            .iter()
            .position(|batch| batch.taps.per_output == count);
        let at = found.unwrap_or_else(|| {
            let taps = Taps {
                per_output: count,
                indices: Vec::new(),
                weights: Vec::new(),
            };
            self.waiting.push(Batch {
                taps,
                bins: Vec::new(),
            });
            self.waiting.len() - 1
        });
        let batch = &mut self.waiting[at];
        batch.bins.push(bin);
        for Tap { position, weight } in taps {
            batch.taps.indices.push(position as u32);
            batch.taps.weights.push(weight);
        }
        self.waiting_taps += count;

        if batch.taps.indices.len().saturating_mul(self.channels()) >= BATCH {
            let batch = self.waiting.swap_remove(at);
            self.compute(batch)?;
        }
        if self.waiting_taps >= BATCH {
            self.compute_all()?;
        }
        Ok(())
    }

    fn compute_all(&mut self) -> Result<()> {
        while let Some(batch) = self.waiting.pop() {
            self.compute(batch)?;
        }
        Ok(())
    }

    fn compute(&mut self, Batch { taps, bins }: Batch) -> Result<()> {
        let cx = self.cx;
        self.waiting_taps -= taps.indices.len();
        let combined = if self.takes_max {
            let dims = [bins.len(), taps.per_output, self.channels()];
            element_count(&dims)?;
            let single_taps = Taps {
                per_output: 1,
                ..taps
            };
            let terms = call!(cx.engine, resample(&self.pixels, 0, &single_taps))?;
            let terms = cx.view(&reshaped(cx, &float(terms), &dims)?)?;
            call!(cx.engine, reduce(&terms, Reduction::Max, &[1]))?
        } else {
            call!(cx.engine, resample(&self.pixels, 0, &taps))?
        };
        self.results.push(reshaped(
            cx,
            &float(combined),
            &[bins.len(), self.channels()],
        )?);
        for bin in bins {
            self.sources[bin] = self.row_count;
            self.row_count += 1;
        }
        Ok(())
    }
}

/// Gives `[count, channels, bins…]`, channels-last. `region` describes the one with a number.
pub fn combine_bins(
    cx: &Context<'_>,
    x: &Value,
    count: usize,
    bins: [usize; 2],
    Combining { takes_max, fill }: Combining,
    region: &dyn Fn(usize) -> Result<Region>,
) -> Result<Value> {
    let [batch, channels, height, width] = image_dims(x)?;
    let dims = [count, channels, bins[0], bins[1]];
    if element_count(&dims)? == 0 {
        return Ok(Value::empty(Dtype::F32, &dims));
    }
    ensure!(
        !x.is_empty(),
        ShapeMismatch,
        "images of shape {:?} have no regions.",
        x.dims()
    );

    let channels_last = permuted(&float(cx.view(x)?), &[0, 2, 3, 1]);
    let pixels = reshaped(cx, &channels_last, &[batch * height * width, channels])?;
    let mut combiner = Combiner {
        cx,
        pixels: cx.contiguous_view(&pixels)?,
        takes_max,
        waiting: Vec::new(),
        waiting_taps: 0,
        results: Vec::new(),
        row_count: 0,
        sources: zeroed(count * bins[0] * bins[1])?,
    };
    combiner.sources.fill(Remap::FILL);
    for number in 0..count {
        let region = region(number)?;
        for bin in 0..bins[0] * bins[1] {
            let (rows, columns) = (&region.rows[bin / bins[1]], &region.columns[bin % bins[1]]);
            let tap_count = rows.len().saturating_mul(columns.len());
            ensure!(
                tap_count <= MAX_TAPS_IN_BIN,
                LimitExceeded,
                "a bin of region {number} reads pixels more than {MAX_TAPS_IN_BIN} times."
            );
            let crossing = |row: &Tap, column: &Tap| Tap {
                position: (region.image * height + row.position) * width + column.position,
                weight: row.weight * column.weight,
            };
            let taps = rows
                .iter()
                .flat_map(|row| columns.iter().map(move |column| crossing(row, column)));
            if tap_count > 0 {
                combiner.add(number * bins[0] * bins[1] + bin, tap_count, taps)?;
            }
        }
    }
    combiner.compute_all()?;

    let Combiner {
        results, sources, ..
    } = combiner;
    if results.is_empty() {
        return filled(Dtype::F32, &dims, fill.into());
    }
    let in_order = remap(
        cx,
        &concat(cx, results, 0)?,
        &[Remap(Some(sources)), Remap(None)],
        &filled(Dtype::F32, &[], fill.into())?,
    )?;
    let channels_last = reshaped(cx, &in_order, &[count, bins[0], bins[1], channels])?;
    Ok(permuted(&channels_last, &[0, 3, 1, 2]))
}
