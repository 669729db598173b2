//! Between Burn's tensors and the kernels' slices, with no copy either way.

use burn::tensor::{Bytes, DType, Shape, Tensor};
use burn_flex::{Flex, FlexTensor};
use onnx_kiln_kernels::{self as kernels, Filling, Floats, Image, OutOfMemory, Strided};

use crate::backend::{
    Epilogue, Operand, Packed, Quantization, QuantizedWeights, Sink, View, Window,
};
use crate::{Error, ErrorKind, Layout, Result};

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

fn tensor(bytes: Bytes, offset: usize, len: usize) -> Tensor<1> {
    let layout = burn_flex::Layout::new(Shape::new([len]), vec![1], offset);
    Tensor::from_primitive::<Flex>(FlexTensor::new(bytes, layout, DType::F32))
}

fn adopt(floats: Floats) -> Tensor<1> {
    let (offset, len) = (floats.offset(), floats.len());
    tensor(Bytes::from_elems(floats.into_vectors()), offset, len)
}

pub fn upload(values: Vec<f32>) -> Tensor<1> {
    let len = values.len();
    tensor(Bytes::from_elems(values), 0, len)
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

/// Keeps a view's storage at hand, so that slices can borrow from it.
pub struct Held<'a> {
    storage: FlexTensor,
    layout: &'a Layout,
    copy: Option<Floats>,
}

fn strided<'a>(storage: &'a FlexTensor, layout: &Layout) -> Strided<'a> {
    let values = storage.as_slice().expect("a buffer is dense float32");
    Strided::new(values, layout.offset, &layout.dims, &layout.strides)
}

impl<'a> Held<'a> {
    pub fn new(view: &'a View) -> Self {
        let Ok(storage) = view.buffer.clone().try_into_primitive::<Flex>() else {
            panic!("not a Flex tensor")
        };
        Self {
            storage,
            layout: &view.layout,
            copy: None,
        }
    }

    pub fn strided(&self) -> Strided<'_> {
        strided(&self.storage, self.layout)
    }

    /// The elements with their axes in this order, copied only if they do not lie so.
    pub fn in_order(&mut self, order: &[usize]) -> Result<&[f32]> {
        Ok(strided(&self.storage, self.layout)
            .permute(order)
            .slice_or_copy(&mut self.copy)?)
    }

    /// The elements of `[batch, channels, height, width]`, channels-last.
    pub fn image(&mut self) -> Result<Image<'_>> {
        let dims = CHANNELS_LAST.map(|axis| self.layout.dims[axis]);
        Ok(Image::new(self.in_order(&CHANNELS_LAST)?, dims))
    }

    pub fn row_major(&mut self) -> Result<&[f32]> {
        Ok(strided(&self.storage, self.layout).slice_or_copy(&mut self.copy)?)
    }
}

pub struct HeldOperands<'a>(Vec<std::result::Result<Held<'a>, f32>>);

impl<'a> HeldOperands<'a> {
    pub fn new(operands: &'a [Operand]) -> Self {
        let hold = |operand: &'a Operand| match operand {
            Operand::Tensor(view) => Ok(Held::new(view)),
            Operand::Scalar(value) => Err(*value),
        };
        Self(operands.iter().map(hold).collect())
    }

    /// For a result that lies in this order.
    pub fn in_order(&self, order: &[usize]) -> Vec<kernels::Operand<'_>> {
        let operands = self.0.iter().map(|operand| match operand {
            Ok(tensor) => kernels::Operand::Tensor(tensor.strided().permute(order)),
            Err(scalar) => kernels::Operand::Scalar(*scalar),
        });
        operands.collect()
    }
}

type Outcome = kernels::Result<Floats>;

/// Runs a kernel whose result has these dimensions and lies in this order.
fn finish(
    epilogue: &Epilogue,
    dims: &[usize],
    order: &[usize],
    kernel: &dyn Fn(&kernels::Epilogue) -> Outcome,
) -> Result<View> {
    let (mut bias, operands) = (
        epilogue.bias.as_ref().map(Held::new),
        HeldOperands::new(&epilogue.operands),
    );
    let bias = bias.as_mut().map(Held::row_major).transpose()?;
    let result = kernel(&kernels::Epilogue {
        bias,
        program: epilogue.program,
        operands: &operands.in_order(order),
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

    fn finish(self: Box<Self>) -> Result<Tensor<1>> {
        Ok(adopt(Filling::finish(*self)))
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        let message = "There is not enough memory for a tensor. Use smaller inputs, or dispose of other sessions.";
        Self::new(ErrorKind::OutOfMemory, message)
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
