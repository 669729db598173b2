//! Max pools on the host, which say where each maximum lies.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::Pod;
use onnx_kiln_plan::Slide;

use super::pool::{covered, lowest};
use crate::memory::zeroed;
use crate::ops::*;

type EndsRow<'a> = &'a dyn Fn(usize) -> bool;

/// A spatial axis.
struct Axis {
    size: usize,
    dilation: usize,
    /// For each place, from its first tap in the input to the end of its window or the input.
    windows: Vec<Range<usize>>,
}

impl Axis {
    fn new(size: usize, Slide { kernel, geometry }: Slide) -> Result<Self> {
        let window = geometry.pool_window([1, size], [1, kernel])?;
        let places = 0..window.output[1];
        Ok(Self {
            size,
            dilation: window.dilations[1],
            windows: places.map(|at| covered(&window, 1, at, size)).collect(),
        })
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
        self.windows.len()
    }

    fn positions(&self, place: usize) -> impl Iterator<Item = usize> {
        self.windows[place].clone().step_by(self.dilation)
    }

    /// Improves what was found for each window, with the row of elements from `start` on.
    fn search_row<T: PartialOrd>(
        &self,
        elements: &[T],
        start: usize,
        ends_row: Option<EndsRow>,
        found: &mut [i64],
    ) {
        for (window, found) in self.windows.iter().zip(found) {
            let (mut position, end) = (start + window.start, start + window.end);
            let mut best = usize::try_from(*found).unwrap_or(position);
            while position < end && !ends_row.is_some_and(|ends_row| ends_row(position)) {
                best = select_unpredictable(elements[position] > elements[best], position, best);
                *found = best as i64;
                position += self.dilation;
            }
        }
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

    /// Finds the row-major position of the first largest element in each window, or -1. A row of a window ends early at
    /// a position that `ends_row`.
    fn find<T: PartialOrd>(&self, elements: &[T], ends_row: Option<EndsRow>, found: &mut [i64]) {
        let [depth, height, width] = &self.0;
        for (line, found) in found.chunks_mut(width.places()).enumerate() {
            found.fill(-1);
            for slice in depth.positions(line / height.places()) {
                for row in height.positions(line % height.places()) {
                    let start = (slice * height.size + row) * width.size;
                    width.search_row(elements, start, ends_row, found);
                }
            }
        }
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
    is_kept: Vec<u8>,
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
            is_kept: mask.cast(Dtype::BOOL)?.to_bytes()?,
            channels: mask.dims()[0] * mask.dims()[1],
            first_maskable: usize::from(x.rank() > 3),
        })
    }

    /// `start` is that of a channel in the input. ONNX Runtime wraps it around the mask's channels, not its elements.
    fn of_channel(&self, start: usize) -> impl Fn(usize) -> bool {
        let is_kept = &self.is_kept[start % self.channels..];
        move |position| position >= self.first_maskable && is_kept[position] == 0
    }
}

struct Search {
    volume: Volume,
    mask: Option<Mask>,
    column_major: bool,
}

impl Search {
    /// Gives results with these dimensions, which are not empty. `T` is `dtype`, which holds the elements exactly.
    fn run<T: Pod + PartialOrd>(
        &self,
        x: &Value,
        dims: &[usize],
        dtype: Dtype,
        lowest: T,
    ) -> Result<[Value; 2]> {
        let widened = convert(x, dtype)?;
        let elements = widened.elements::<T>()?;
        let (channel_len, places) = (element_count(&x.dims()[2..])?, element_count(&dims[2..])?);
        let mut maxima: Vec<T> = zeroed(element_count(dims)?)?;
        let mut indices: Vec<i64> = zeroed(maxima.len())?;
        let results = maxima.chunks_mut(places).zip(indices.chunks_mut(places));
        for (number, (maxima, indices)) in results.enumerate() {
            let start = number * channel_len;
            let channel = &elements[start..][..channel_len];
            let mask = self.mask.as_ref().filter(|_| channel_len > 0);
            let hides = mask.map(|mask| mask.of_channel(start));
            self.volume.find(
                channel,
                hides.as_ref().map(|hides| hides as EndsRow),
                indices,
            );
            for (maximum, index) in maxima.iter_mut().zip(indices) {
                let Ok(best) = usize::try_from(*index) else {
                    *maximum = lowest;
                    continue;
                };
                let position = match self.column_major {
                    true => self.volume.column_major(best),
                    false => best,
                };
                (*maximum, *index) = (channel[best], (start + position) as i64);
            }
        }
        Ok([
            convert(&Value::from_vec(dtype, dims, maxima), x.dtype())?,
            Value::from_vec(Dtype::I64, dims, indices),
        ])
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
        if byte_count(Dtype::I64, &dims)? == 0 {
            return Ok([x.dtype(), Dtype::I64].map(|dtype| Value::empty(dtype, &dims)));
        }
        let search = Search {
            volume,
            mask,
            column_major: self.column_major,
        };
        match x.dtype() {
            Dtype::F64 => search.run(&x, &dims, Dtype::F64, lowest(Dtype::F64)),
            narrow => search.run(&x, &dims, Dtype::F32, lowest(narrow) as f32),
        }
    }
}
