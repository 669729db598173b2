//! Pad, which runs where its data lies.

use std::ops::Range;

use onnx_kiln_plan::Padding;

use super::*;
use crate::backend::Remap;
use crate::memory::zeroed;

impl Run for call::Pad {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Pad {
            data: x,
            pads,
            fill,
            axes,
        } = inputs;
        let Self { mode } = *self;
        let (pads, axes) = (pads.ints(), axes_or_first(&axes, x.rank(), x.rank())?);
        ensure!(
            pads.len() == 2 * axes.len(),
            InvalidValue,
            "{pads:?} does not pad both ends of {} axes.",
            axes.len()
        );
        let (mut borders, mut dims) = (Vec::new(), x.dims().to_vec());
        for (at, &axis) in axes
            .iter()
            .enumerate()
            .filter(|(at, _)| pads[*at] != 0 || pads[at + axes.len()] != 0)
        {
            let (before, after, whole) = (pads[at], pads[at + axes.len()], x.dims()[axis] as i64);
            // Negative padding crops, ahead of what the other end adds.
            let size = whole
                .saturating_add(before.min(0))
                .saturating_add(after.min(0));
            let padded = usize::try_from(whole.saturating_add(before).saturating_add(after));
            let padded = padded
                .ok()
                .filter(|&padded| size > 0 || padded == 0 || mode == Padding::Constant);
            let Some(padded) = padded else {
                bail!(
                    InvalidValue,
                    "{pads:?} cannot pad the shape {:?}.",
                    x.dims()
                )
            };
            dims[axis] = padded;
            // An axis that is cropped later cannot count against the limit.
            let is_settled = |other: &usize| !axes[at + 1..].contains(other);
            byte_count(
                x.dtype(),
                &(0..x.rank())
                    .filter(is_settled)
                    .map(|axis| dims[axis])
                    .collect::<Vec<_>>(),
            )?;
            borders.push((axis, Borders::new(mode, before, size, padded)));
        }
        let fill = if fill.is_empty() {
            Value::absent()
        } else {
            fill
        };
        match &borders[..] {
            [(axis, borders)] if borders.kept.len() >= LONG_AXIS => {
                borders.join(cx, &x, *axis, &fill)
            }
            _ => {
                let mut maps = vec![Remap(None); x.rank()];
                for (axis, borders) in &borders {
                    maps[*axis] = Remap(Some(borders.sources(0..borders.padded)?));
                }
                remap(cx, &x, &maps, &fill)
            }
        }
    }
}

/// From this size on, to list an axis's elements takes about as long as to copy a signal.
const LONG_AXIS: usize = 4096;

/// How one axis is padded.
struct Borders {
    mode: Padding,
    /// The elements that are left after any cropping.
    kept: Range<usize>,
    /// How many are added ahead of them, and the size of the result.
    before: usize,
    padded: usize,
}

impl Borders {
    fn new(mode: Padding, before: i64, size: i64, padded: usize) -> Self {
        let cropped = if size > 0 {
            before.min(0).unsigned_abs() as usize
        } else {
            0
        };
        Self {
            mode,
            kept: cropped..cropped + size.max(0) as usize,
            before: before.clamp(0, padded as i64) as usize,
            padded,
        }
    }

    /// Where the elements at these places of the result come from.
    fn sources(&self, places: Range<usize>) -> Result<Vec<u32>> {
        let size = self.kept.len() as i64;
        let source = |position: i64| match self.mode {
            _ if (0..size).contains(&position) => Some(position),
            Padding::Constant => None,
            Padding::Edge => Some(position.clamp(0, size - 1)),
            Padding::Reflect => {
                Some(size - 1 - (position.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs())
            }
            Padding::Wrap => Some(position.rem_euclid(size)),
        };
        let mut sources = zeroed(places.len())?;
        for (index, place) in sources.iter_mut().zip(places) {
            *index = source(place as i64 - self.before as i64).map_or(Remap::FILL, |position| {
                self.kept.start as u32 + position as u32
            });
        }
        Ok(sources)
    }

    /// Pads by listing the borders alone.
    fn join(&self, cx: &Context<'_>, x: &Value, axis: usize, fill: &Value) -> Result<Value> {
        let border = |places| {
            let mut maps = vec![Remap(None); x.rank()];
            maps[axis] = Remap(Some(self.sources(places)?));
            remap(cx, x, &maps, fill)
        };
        let size = self.kept.len();
        let parts = vec![
            border(0..self.before)?,
            x.with_layout(x.layout().slice(axis, self.kept.start, size, 1)),
            border(self.before + size..self.padded)?,
        ];
        concat(cx, parts, axis as i64)
    }
}
