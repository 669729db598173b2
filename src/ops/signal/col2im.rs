//! Col2Im, which adds overlapping blocks up into an image. The spatial axes are independent, so it takes one at a time:
//! a gather lines up the elements that meet at each position, and a reduction sums them. The CPU adds
//! floats where they belong instead.

use onnx_kiln_plan::Arithmetic;

use crate::backend::Remap;
use crate::memory::{MAX_ELEMENTS, zeroed};
use crate::ops::*;

/// How the blocks lie along one spatial axis.
struct Axis {
    image: usize,
    /// The elements of a block.
    taps: usize,
    blocks: usize,
    stride: u64,
    dilation: u64,
    pad_before: u64,
}

impl Axis {
    /// Calls `visit` with each tap and block whose element lies inside the image, and its position there.
    #[inline(always)]
    fn for_each_element(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for tap in 0..self.taps {
            let mut padded = tap as u64 * self.dilation;
            for block in 0..self.blocks {
                let position = padded.wrapping_sub(self.pad_before);
                if position < self.image as u64 {
                    visit(tap, block, position as usize);
                }
                padded += self.stride;
            }
        }
    }

    /// The elements of `[taps, blocks]` that each position sums, as `[terms, image]`.
    fn sources(&self) -> Result<Vec<u32>> {
        let mut counts: Vec<u32> = zeroed(self.image)?;
        self.for_each_element(|_, _, position| counts[position] += 1);
        let terms = counts.iter().fold(1, |most, &count| count.max(most));

        let mut sources = zeroed(element_count(&[terms as usize, self.image])?)?;
        sources.fill(Remap::FILL);
        self.for_each_element(|tap, block, position| {
            counts[position] -= 1;
            sources[counts[position] as usize * self.image + position] =
                (tap * self.blocks + block) as u32;
        });
        Ok(sources)
    }
}

fn axes(how: &call::Col2Im, image_shape: &Value, block_shape: &Value) -> Result<Vec<Axis>> {
    let image = image_shape.sizes("image_shape")?;
    let block = block_shape.sizes("block_shape")?;
    let rank = image.len();
    ensure!(
        (1..=onnx_kiln_onnx::limits::RANK - 2).contains(&rank),
        ShapeMismatch,
        "an image cannot have {rank} spatial axes."
    );
    let has_len = |list: &[i64], len: usize| list.is_empty() || list.len() == len;
    let agree = block.len() == rank
        && has_len(&how.strides, rank)
        && has_len(&how.dilations, rank)
        && has_len(&how.pads, 2 * rank);
    ensure!(
        agree,
        ShapeMismatch,
        "block_shape, strides, dilations and pads must all be for the {rank} axes of image_shape."
    );
    element_count(&image)?;

    // The compiler keeps the settings within 31 bits, so nothing here overflows.
    let setting =
        |list: &[i64], at: usize, default: u64| list.get(at).map_or(default, |&n| n as u64);
    let mut axes = Vec::new();
    for (at, (&size, &taps)) in image.iter().zip(&block).enumerate() {
        let (stride, dilation) = (setting(&how.strides, at, 1), setting(&how.dilations, at, 1));
        let pad_before = setting(&how.pads, at, 0);
        let padded = pad_before + size as u64 + setting(&how.pads, rank + at, 0);
        let extent = (1..=MAX_ELEMENTS)
            .contains(&taps)
            .then(|| (taps as u64 - 1) * dilation + 1);
        let Some(room) = extent.and_then(|extent| padded.checked_sub(extent)) else {
            bail!(
                InvalidValue,
                "blocks of shape {block:?} do not fit an image of shape {image:?}."
            )
        };
        axes.push(Axis {
            image: size,
            taps,
            blocks: usize::try_from(room / stride + 1).unwrap_or(usize::MAX),
            stride,
            dilation,
            pad_before,
        });
    }
    Ok(axes)
}

/// Adds one channel's `[taps, blocks]` to its image, for a backend whose floats lie in plain memory. `columns` starts at
/// the first tap and block of these axes, and has its taps `pitch` apart.
fn add_blocks(axes: &[Axis], columns: &[f32], pitch: usize, image: &mut [f32]) {
    let Some((axis, inner)) = axes.split_first() else {
        return;
    };
    let inner_taps: usize = inner.iter().map(|axis| axis.taps).product();
    let inner_blocks: usize = inner.iter().map(|axis| axis.blocks).product();
    let inner_len = image.len() / axis.image;
    axis.for_each_element(|tap, block, position| {
        let first = tap * inner_taps * pitch + block * inner_blocks;
        if inner.is_empty() {
            image[position] += columns[first];
        } else {
            let part = &mut image[position * inner_len..][..inner_len];
            add_blocks(inner, &columns[first..], pitch, part);
        }
    });
}

impl Run for call::Col2Im {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let axes = axes(self, &inputs.image_shape, &inputs.block_shape)?;
        let mut x = inputs.input;
        let each = |size: fn(&Axis) -> usize| axes.iter().map(size).collect::<Vec<_>>();
        let taps = element_count(&each(|axis| axis.taps))?;
        let mut blocks = element_count(&each(|axis| axis.blocks))?;
        let (batch, channels) = match *x.dims() {
            [batch, rows, columns] if rows % taps == 0 && columns == blocks => (batch, rows / taps),
            ref dims => bail!(
                ShapeMismatch,
                "the input has the shape {dims:?}, not [batch, channels × {taps}, {blocks}]."
            ),
        };
        let dims = [vec![batch, channels], each(|axis| axis.image)].concat();
        if byte_count(x.dtype(), &dims)? == 0 {
            return Ok(Value::empty(x.dtype(), &dims));
        }
        if self.arithmetic.is_none() && call!(cx.engine, computes_on_host()) {
            let dense = float(cx.contiguous_view(&x)?);
            let mut images: Vec<f32> = zeroed(element_count(&dims)?)?;
            let columns = dense
                .dense_floats()
                .unwrap_or_default()
                .chunks(taps * blocks);
            let image_len = images.len() / (batch * channels);
            for (image, columns) in images.chunks_mut(image_len).zip(columns) {
                add_blocks(&axes, columns, blocks, image);
            }
            return Ok(Value::from_vec(Dtype::F32, &dims, images));
        }
        if self.arithmetic.is_none() {
            x = float(cx.view(&x)?);
        }

        // `x` has the taps and then the blocks of the axes that are left, followed by the positions of the others.
        let mut outer = batch * channels * taps;
        let mut inner = 1;
        for axis in axes.iter().rev() {
            outer /= axis.taps;
            blocks /= axis.blocks;
            let apart = reshaped(cx, &x, &[outer, axis.taps, blocks, axis.blocks, inner])?;
            let together = permuted(&apart, &[0, 2, 1, 3, 4]);
            let lines = outer * blocks;
            let elements = reshaped(cx, &together, &[lines, axis.taps * axis.blocks, inner])?;

            let sources = axis.sources()?;
            let count = sources.len() / axis.image;
            let terms = select(cx, &elements, 1, sources)?;
            x = reshaped(cx, &terms, &[lines, count, axis.image, inner])?;
            if count > 1 {
                x = sum_terms(cx, x, self.arithmetic)?;
            }
            inner *= axis.image;
        }
        reshaped(cx, &x, &dims)
    }
}

/// Sums along axis 1.
fn sum_terms(cx: &Context<'_>, data: Value, arithmetic: Option<Arithmetic>) -> Result<Value> {
    let axes = Value::from_indices(&[1], &[1])?;
    let how = Reducing {
        reduction: Reduction::Sum,
        keep_dims: false,
        none_if_empty: false,
    };
    match arithmetic {
        None => call::Reduce { how }.run(cx, inputs::Reduce { data, axes }),
        Some(arithmetic) => {
            call::ExactReduce { arithmetic, how }.run(cx, inputs::ExactReduce { data, axes })
        }
    }
}
