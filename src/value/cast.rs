//! A tensor's elements under another type, on the host.

use onnx_kiln_kernels::{Bytes, Floats, exact};
use onnx_kiln_onnx::{Dtype, SMALL_BYTES};

use super::Value;
use crate::backend::{Engine, View, call};
use crate::memory::{byte_count, zeroed_tensor};
use crate::{Layout, Result};

impl Value {
    /// What a kernel computed on the host. The CPU backend takes floats where they lie, so they are made its own.
    pub(crate) fn from_result(
        engine: &Engine,
        dtype: Dtype,
        layout: Layout,
        bytes: Bytes,
    ) -> Result<Self> {
        let shares =
            dtype == Dtype::F32 && bytes.len() > SMALL_BYTES && call!(engine, computes_on_host());
        if !shares {
            return Ok(Self::from_memory(dtype, layout, bytes));
        }
        let buffer = call!(engine, upload(bytes.into_floats()))?;
        let on_device = Self::from_view(dtype, View { buffer, layout });
        Ok(on_device.shared_with_host().unwrap_or(on_device))
    }

    /// The elements of a tensor that has some, converted as Cast does, and where they then lie.
    pub(crate) fn cast_elements(&self, to: Dtype) -> Result<(Layout, Bytes)> {
        byte_count(to, self.dims())?;
        let cast = |bytes| exact::cast(bytes, self.dtype(), to);
        // A transposed or broadcast tensor stays so.
        if self.buffer().len() / self.width() <= self.len() {
            return Ok((self.layout().clone(), cast(self.buffer())?));
        }
        let dense = self.row_major()?;
        Ok((Layout::contiguous(self.dims()), cast(dense.dense_bytes())?))
    }

    pub(crate) fn cast(&self, to: Dtype) -> Result<Self> {
        if self.dtype() == to {
            return Ok(self.clone());
        }
        if self.is_empty() {
            return Ok(Self::empty(to, self.dims()));
        }
        let (layout, bytes) = self.cast_elements(to)?;
        Ok(Self::from_memory(to, layout, bytes))
    }

    /// The elements in row-major order. For many, this is far quicker than `floats`.
    pub(crate) fn to_doubles(&self) -> Result<Vec<f64>> {
        let mut doubles = zeroed_tensor(Dtype::F64, self.dims())?;
        self.cast(Dtype::F64)?
            .copy_into(bytemuck::cast_slice_mut(&mut doubles))?;
        Ok(doubles)
    }

    pub(crate) fn from_doubles(dtype: Dtype, dims: &[usize], doubles: Vec<f64>) -> Result<Self> {
        Self::from_vec(Dtype::F64, dims, doubles).cast(dtype)
    }

    /// The whole buffer as a device holds it.
    pub(crate) fn buffer_as_f32(&self) -> Result<Floats> {
        Ok(exact::cast(self.buffer(), self.dtype(), Dtype::F32)?.into_floats())
    }

    /// float16 is computed as float32.
    pub(crate) fn widened(self) -> Result<Self> {
        match self.device_view() {
            _ if self.dtype() != Dtype::F16 => Ok(self),
            Some(view) => Ok(Self::from_view(Dtype::F32, view)),
            None => self.cast(Dtype::F32),
        }
    }

    /// The tensor on the host, as a `dtype`.
    pub(crate) async fn read_as(&self, engine: &Engine, dtype: Dtype) -> Result<Self> {
        let Some(view) = self.device_view() else {
            return self.cast(dtype);
        };
        let floats = Self::from_view(Dtype::F32, view.clone());
        match floats.shared_with_host() {
            Some(shared) => shared.cast(dtype),
            None => {
                let floats = call!(engine, download(&view).await)?;
                Self::from_vec(Dtype::F32, self.dims(), floats).cast(dtype)
            }
        }
    }
}
