//! Every kernel in Burn's own tensor operators. The ndarray engine runs these, and tests hold the tuned ones to them.

mod backend;
mod convolution;
mod elementwise;
mod movement;
mod products;
mod quantized;
mod recurrent;
mod rows;

use burn_tensor::{Device, Tensor, TensorData};

use self::{
    convolution::*, elementwise::*, movement::*, products::*, quantized::*, recurrent::*, rows::*,
};
use super::{Buffer, Sink, View};
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub struct Plain(Device);

impl Plain {
    #[expect(
        deprecated,
        reason = "Burn prefers Flex, while ndarray stays our independent fallback"
    )]
    pub fn ndarray() -> Self {
        Self(Device::ndarray())
    }

    fn device(&self) -> &Device {
        &self.0
    }
}

fn from_vec(values: Vec<f32>, device: &Device) -> Tensor<1> {
    let len = values.len();
    Tensor::from_data(TensorData::new(values, [len]), device)
}

fn upload(backend: &Plain, values: Vec<f32>) -> Tensor<1> {
    from_vec(values, backend.device())
}

struct VecSink {
    values: Vec<f32>,
    written: usize,
    device: Device,
}

impl Sink for VecSink {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        bytemuck::cast_slice_mut(&mut self.values)[self.written..][..bytes.len()]
            .copy_from_slice(bytes);
        self.written += bytes.len();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Buffer> {
        Ok(Buffer::Burn(from_vec(self.values, &self.device)))
    }
}

fn sink(backend: &Plain, len: usize) -> Result<Box<dyn Sink>> {
    Ok(Box::new(VecSink {
        values: crate::memory::zeroed(len)?,
        written: 0,
        device: backend.device().clone(),
    }))
}

async fn download(backend: &Plain, x: &View) -> Result<Vec<f32>> {
    let failed = |cause: String| {
        Error::new(
            ErrorKind::GpuError,
            format!("A tensor could not be read: {cause}"),
        )
    };
    let data = flat(backend, x)
        .into_data_async()
        .await
        .map_err(|cause| failed(cause.to_string()))?;
    data.try_into_vec()
        .map_err(|cause| failed(cause.to_string()))
}

/// A view's elements as a Burn tensor of these dimensions.
fn dense<const D: usize>(backend: &Plain, x: &View, dims: [usize; D]) -> Tensor<D> {
    flat(backend, x).reshape(dims)
}

fn dims_of<const D: usize>(x: &View) -> [usize; D] {
    std::array::from_fn(|axis| x.dims()[axis])
}

fn into_view<const D: usize>(tensor: Tensor<D>, dims: &[usize]) -> View {
    let flat = tensor.reshape([dims.iter().product::<usize>()]);
    View::contiguous(Buffer::Burn(flat), dims)
}
