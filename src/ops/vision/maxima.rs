//! Max pools on the host, which say where each maximum lies.

use std::iter::StepBy;
use std::ops::Range;

use onnx_kiln_plan::Slide;

use super::pool::{covered, lowest};
use crate::backend::Window;
use crate::memory::zeroed;
use crate::ops::*;

/// A spatial axis, as the width of its window.
struct Axis {
    size: usize,
    window: Window,
}

impl Axis {
    fn new(size: usize, Slide { kernel, geometry }: Slide) -> Result<Self> {
        let window = geometry.pool_window([1, size], [1, kernel])?;
        Ok(Self { size, window })
    }

    fn single() -> Result<Self> {
        let geometry = Geometry::pointwise(1);
        Self::new(
            1,
            Slide {
                kernel: 1,
                geometry,
            },
        )
    }

    fn places(&self) -> usize {
        self.window.output[1]
    }

    fn positions(&self, place: usize) -> StepBy<Range<usize>> {
        covered(&self.window, 1, place, self.size).step_by(self.window.dilations[1])
    }
}

/// One channel of one image. Lines and planes get single axes in front.
struct Volume([Axis; 3]);

impl Volume {
    fn new(sizes: &[usize], slides: &[Slide]) -> Result<Self> {
        let axis = |axis: usize| match (axis + slides.len()).checked_sub(3) {
            Some(own) => Axis::new(sizes[own], slides[own]),
            None => Axis::single(),
        };
        Ok(Self([axis(0)?, axis(1)?, axis(2)?]))
    }

    /// The row-major position of the first largest element in a window. A row of the window ends early at a position
    /// that `ends_row`.
    fn find(
        &self,
        elements: &[f64],
        window: usize,
        ends_row: &dyn Fn(usize) -> bool,
    ) -> Option<usize> {
        let [depth, height, width] = &self.0;
        let mut best: Option<usize> = None;
        for slice in depth.positions(window / width.places() / height.places()) {
            for row in height.positions(window / width.places() % height.places()) {
                let start = (slice * height.size + row) * width.size;
                let positions = width
                    .positions(window % width.places())
                    .map(|column| start + column);
                for position in positions.take_while(|&position| !ends_row(position)) {
                    if best.is_none_or(|best| elements[position] > elements[best]) {
                        best = Some(position);
                    }
                }
            }
        }
        best
    }

    fn column_major(&self, position: usize) -> usize {
        let [depth, height, width] = self.0.each_ref().map(|axis| axis.size);
        let (slice, row, column) = (
            position / width / height,
            position / width % height,
            position % width,
        );
        (column * height + row) * depth + slice
    }
}

/// The mask of MaxpoolWithMask, which only ONNX Runtime defines.
struct Mask {
    is_zero: Vec<bool>,
    channels: usize,
    /// In a plane or a volume, the first element of each channel always counts.
    first_maskable: usize,
}

impl Mask {
    fn new(mask: &Value, x: &Value) -> Result<Self> {
        let fits = mask.dims().get(2..) == x.dims().get(2..) && (x.is_empty() || !mask.is_empty());
        ensure!(
            fits,
            ShapeMismatch,
            "a mask of shape {:?} does not fit the shape {:?}.",
            mask.dims(),
            x.dims()
        );
        Ok(Self {
            is_zero: mask.integers().map(|element| element == 0).collect(),
            channels: mask.dims()[0] * mask.dims()[1],
            first_maskable: usize::from(x.rank() > 3),
        })
    }

    /// `start` is that of a channel in the input. ONNX Runtime wraps it around the mask's channels, not its elements.
    fn hides(&self, start: usize, position: usize) -> bool {
        position >= self.first_maskable && self.is_zero[start % self.channels + position]
    }
}

impl Run<[Value; 2]> for call::FindMaxima {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 2]> {
        let inputs::FindMaxima { x, mask } = inputs;
        let rank = 2 + self.slides.len();
        ensure!(
            x.rank() == rank,
            ShapeMismatch,
            "a tensor of rank {rank} is expected, not {:?}.",
            x.dims()
        );
        let (outer, sizes) = x.dims().split_at(2);
        let volume = Volume::new(sizes, &self.slides)?;
        let mask = mask.present().map(|mask| Mask::new(mask, &x)).transpose()?;
        let places = volume.0.each_ref().map(Axis::places);
        let dims = [outer, &places[3 - sizes.len()..]].concat();
        byte_count(Dtype::I64, &dims)?;

        let mut maxima: Vec<f64> = zeroed(element_count(&dims)?)?;
        let mut indices: Vec<i32> = zeroed(maxima.len())?;
        let mut channel: Vec<f64> = zeroed(element_count(sizes)?)?;
        let mut elements = x.floats();
        let per_channel = element_count(&places)?;
        for (at, (maximum, index)) in maxima.iter_mut().zip(&mut indices).enumerate() {
            let (start, window) = (at / per_channel * channel.len(), at % per_channel);
            if window == 0 {
                channel
                    .iter_mut()
                    .zip(&mut elements)
                    .for_each(|(to, from)| *to = from);
            }
            let is_hidden = |position| {
                mask.as_ref()
                    .is_some_and(|mask| mask.hides(start, position))
            };
            (*maximum, *index) = match volume.find(&channel, window, &is_hidden) {
                Some(best) if self.column_major => {
                    (channel[best], (start + volume.column_major(best)) as i32)
                }
                Some(best) => (channel[best], (start + best) as i32),
                None => (lowest(x.dtype()), -1),
            };
        }
        Ok([
            Value::from_floats(x.dtype(), &dims, maxima.into_iter())?,
            Value::from_integers(Dtype::I64, &dims, indices.into_iter().map(i128::from))?,
        ])
    }
}
