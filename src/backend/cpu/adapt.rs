//! Between views and the kernels' slices, with no copy either way.

use std::sync::Arc;

use onnx_kiln_kernels::{self as kernels, Filling, Floats, Image, Strided};

use crate::backend::{
    Buffer, Epilogue, Operand, Packed, Quantization, QuantizedWeights, Sink, View, Window,
};
use crate::{Layout, Result};

pub const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

fn adopt(floats: Floats) -> Buffer {
    Buffer::Memory(Arc::new(floats))
}

pub fn view(floats: Floats, dims: &[usize]) -> View {
    View::contiguous(adopt(floats), dims)
}

pub fn view_in_order(floats: Floats, dims: &[usize], order: &[usize]) -> View {
    View {
        buffer: adopt(floats),
        layout: Layout::in_order(dims, order),
    }
}

pub fn columns(x: &View) -> usize {
    x.dims().last().copied().unwrap_or(1)
}

pub fn with_columns(x: &View, columns: usize) -> Vec<usize> {
    [&x.dims()[..x.dims().len() - 1], &[columns]].concat()
}

pub fn unpack<T: 'static>(weights: &Packed) -> &T {
    weights
        .downcast_ref()
        .expect("weights go to the kernel that they were packed for")
}

pub fn strided(x: &View) -> Strided<'_> {
    let Layout {
        dims,
        strides,
        offset,
    } = &x.layout;
    Strided::new(x.buffer.floats(), *offset, dims, strides)
}

/// A view with room for a copy of it, so that slices can borrow from either.
pub struct Held<'a> {
    view: &'a View,
    copy: Option<Floats>,
}

impl<'a> Held<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { view, copy: None }
    }

    /// The elements with their axes in this order, copied only if they do not lie so.
    pub fn in_order(&mut self, order: &[usize]) -> Result<&[f32]> {
        Ok(strided(self.view)
            .permute(order)
            .slice_or_copy(&mut self.copy)?)
    }

    /// The elements of `[batch, channels, height, width]`, channels-last.
    pub fn image(&mut self) -> Result<Image<'_>> {
        let dims = CHANNELS_LAST.map(|axis| self.view.dims()[axis]);
        Ok(Image::new(self.in_order(&CHANNELS_LAST)?, dims))
    }

    /// Each channel of `[batch, channels, height, width]` as an image of its own.
    pub fn planes(&mut self) -> Result<Image<'_>> {
        let dims = self.view.dims();
        let dims = [dims[0] * dims[1], dims[2], dims[3], 1];
        Ok(Image::new(self.row_major()?, dims))
    }

    pub fn row_major(&mut self) -> Result<&[f32]> {
        Ok(strided(self.view).slice_or_copy(&mut self.copy)?)
    }
}

/// For a result that lies in this order.
pub fn operands<'a>(operands: &'a [Operand], order: &[usize]) -> Vec<kernels::Operand<'a>> {
    let operands = operands.iter().map(|operand| match operand {
        Operand::Tensor(view) => kernels::Operand::Tensor(strided(view).permute(order)),
        Operand::Scalar(value) => kernels::Operand::Scalar(*value),
    });
    operands.collect()
}

type Outcome = kernels::Result<Floats>;

/// Runs a kernel whose result has these dimensions and lies in this order.
pub fn finish(
    epilogue: &Epilogue,
    dims: &[usize],
    order: &[usize],
    kernel: &dyn Fn(&kernels::Epilogue) -> Outcome,
) -> Result<View> {
    let mut bias = epilogue.bias.as_ref().map(Held::new);
    let bias = bias.as_mut().map(Held::row_major).transpose()?;
    let result = kernel(&kernels::Epilogue {
        bias,
        program: epilogue.program,
        operands: &operands(&epilogue.operands, order),
    })?;
    Ok(view_in_order(result, dims, order))
}

/// Runs a kernel on the rows of `x`.
pub fn multiply(
    x: &View,
    columns: usize,
    epilogue: &Epilogue,
    kernel: &dyn Fn(&[f32], &kernels::Epilogue) -> Outcome,
) -> Result<View> {
    let (dims, mut x) = (with_columns(x, columns), Held::new(x));
    let (order, rows): (Vec<usize>, _) = ((0..dims.len()).collect(), x.row_major()?);
    finish(epilogue, &dims, &order, &|epilogue| kernel(rows, epilogue))
}

/// Runs a kernel on `x` as a channels-last image.
pub fn convolve(
    x: &View,
    outputs: usize,
    window: &Window,
    epilogue: &Epilogue,
    kernel: &dyn Fn(Image, &Window, &kernels::Epilogue) -> Outcome,
) -> Result<View> {
    let mut held = Held::new(x);
    let image = held.image()?;
    let dims = [x.dims()[0], outputs, window.output[0], window.output[1]];
    finish(epilogue, &dims, &CHANNELS_LAST, &|epilogue| {
        kernel(image, window, epilogue)
    })
}

impl Sink for Filling {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Filling::write(self, bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Buffer> {
        Ok(adopt(Filling::finish(*self)))
    }
}

impl From<Quantization> for kernels::Quantization {
    fn from(how: Quantization) -> Self {
        match how {
            Quantization::Dynamic => Self::Dynamic,
            Quantization::Static { scale, zero_point } => Self::Static { scale, zero_point },
        }
    }
}

impl<'a> From<QuantizedWeights<'a>> for kernels::gemm::QuantizedWeights<'a> {
    fn from(
        QuantizedWeights {
            values,
            scales,
            zero_points,
            ..
        }: QuantizedWeights<'a>,
    ) -> Self {
        Self {
            values,
            scales,
            zero_points,
        }
    }
}
