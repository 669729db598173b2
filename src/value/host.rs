//! Reading and making values on the host.

use std::borrow::Cow;

use bytemuck::Pod;
use half::f16;
use onnx_kiln_onnx::Dtype;

use super::{Storage, Value};
use crate::Result;
use crate::error::{bail, ensure};
use crate::memory::{byte_count, zeroed};

fn word<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.as_chunks().0[at]
}

fn integer_at(dtype: Dtype, bytes: &[u8], at: usize) -> i128 {
    match dtype {
        Dtype::I64 => i64::from_le_bytes(word(bytes, at)).into(),
        Dtype::U64 => u64::from_le_bytes(word(bytes, at)).into(),
        Dtype::I32 => i32::from_le_bytes(word(bytes, at)).into(),
        Dtype::STRING => u32::from_le_bytes(word(bytes, at)).into(),
        Dtype::F16 | Dtype::F32 | Dtype::F64 => float_at(dtype, bytes, at) as i128,
        _ => dtype.integer_at(bytes, at).into(),
    }
}

fn float_at(dtype: Dtype, bytes: &[u8], at: usize) -> f64 {
    match dtype {
        Dtype::F16 => f16::from_le_bytes(word(bytes, at)).into(),
        Dtype::F32 => f32::from_le_bytes(word(bytes, at)).into(),
        Dtype::F64 => f64::from_le_bytes(word(bytes, at)),
        Dtype::U64 => u64::from_le_bytes(word(bytes, at)) as f64,
        _ => integer_at(dtype, bytes, at) as i64 as f64,
    }
}

impl Value {
    /// The buffer that the layout points into. The compiler puts a `read` ahead of each operator that comes here.
    pub(crate) fn buffer(&self) -> &[u8] {
        match self.storage() {
            Storage::Host(buffer) => buffer.memory.bytes(),
            _ => panic!("a tensor on the device was used on the host without a read"),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.dtype().bits() / 8
    }

    /// The buffer as elements. `T` is any type of their width.
    pub fn buffer_as<T: Pod>(&self) -> &[T] {
        debug_assert_eq!(size_of::<T>(), self.width());
        match self.buffer() {
            [] => &[],
            bytes => bytemuck::cast_slice(bytes),
        }
    }

    /// The elements in row-major order, which are copied unless they lie so. `T` is any type of their width.
    pub fn elements<T: Pod>(&self) -> Result<Cow<'_, [T]>> {
        if self.is_empty() || self.layout().is_contiguous() {
            return Ok(self.buffer_as()[self.layout().offset..][..self.len()].into());
        }
        byte_count(self.dtype(), self.dims())?;
        let mut copy: Vec<T> = zeroed(self.len())?;
        self.copy_into(bytemuck::cast_slice_mut(&mut copy))?;
        Ok(copy.into())
    }

    /// The elements in row-major order, with floats cut towards zero.
    pub fn integers(&self) -> impl ExactSizeIterator<Item = i128> {
        let (dtype, bytes) = (self.dtype(), self.buffer());
        let positions = self.layout().positions();
        positions.map(move |at| integer_at(dtype, bytes, at))
    }

    pub fn floats(&self) -> impl ExactSizeIterator<Item = f64> {
        let (dtype, bytes) = (self.dtype(), self.buffer());
        let positions = self.layout().positions();
        positions.map(move |at| float_at(dtype, bytes, at))
    }

    /// Shapes, axes and indices.
    pub(crate) fn ints(&self) -> Vec<i64> {
        if self.dtype() == Dtype::I64 && self.layout().is_contiguous() && !self.is_empty() {
            return self.buffer_as()[self.layout().offset..][..self.len()].to_vec();
        }
        self.integers()
            .map(|value| value.min(i64::MAX.into()) as i64)
            .collect()
    }

    pub(crate) fn scalar(&self) -> Result<f64> {
        ensure!(
            self.len() == 1,
            ShapeMismatch,
            "a scalar is expected, not a tensor of shape {:?}.",
            self.dims()
        );
        Ok(float_at(self.dtype(), self.buffer(), self.layout().offset))
    }

    pub(crate) fn int(&self) -> Result<i64> {
        self.scalar().map(|_| self.ints()[0])
    }

    fn from_words(
        dtype: Dtype,
        dims: &[usize],
        words: &mut dyn Iterator<Item = u64>,
    ) -> Result<Self> {
        let width = dtype.bits() / 8;
        let mut bytes: Vec<u8> = zeroed(byte_count(dtype, dims)?)?;
        for (element, word) in bytes.chunks_exact_mut(width).zip(words) {
            let word = word.to_le_bytes();
            // A copy of a known length is one store.
            match width {
                4 => element.copy_from_slice(&word[..4]),
                8 => element.copy_from_slice(&word),
                _ => element.copy_from_slice(&word[..width]),
            }
        }
        Ok(Self::from_bytes(dtype, dims, bytes))
    }

    /// Converts as ONNX's Cast does: integers wrap around.
    pub fn from_integers(
        dtype: Dtype,
        dims: &[usize],
        values: impl Iterator<Item = i128>,
    ) -> Result<Self> {
        Self::from_words(
            dtype,
            dims,
            &mut values.map(|value| encode_integer(dtype, value)),
        )
    }

    pub fn from_floats(
        dtype: Dtype,
        dims: &[usize],
        values: impl Iterator<Item = f64>,
    ) -> Result<Self> {
        Self::from_words(
            dtype,
            dims,
            &mut values.map(|value| encode_float(dtype, value)),
        )
    }

    pub(crate) fn from_indices(dims: &[usize], values: &[usize]) -> Result<Self> {
        byte_count(Dtype::I64, dims)?;
        let mut indices: Vec<i64> = zeroed(values.len())?;
        for (index, &value) in indices.iter_mut().zip(values) {
            *index = value as i64;
        }
        Ok(Self::from_vec(Dtype::I64, dims, indices))
    }

    /// Non-negative integers that fit a dimension.
    pub(crate) fn sizes(&self, what: &str) -> Result<Vec<usize>> {
        let values = self.ints();
        match values
            .iter()
            .map(|&value| usize::try_from(value).ok())
            .collect()
        {
            Some(sizes) => Ok(sizes),
            None => bail!(InvalidValue, "{values:?} is not a valid {what}."),
        }
    }
}

fn encode_integer(dtype: Dtype, value: i128) -> u64 {
    match dtype {
        Dtype::F16 | Dtype::F32 | Dtype::F64 if value < 0 => {
            encode_float(dtype, value as i64 as f64)
        }
        Dtype::F16 | Dtype::F32 | Dtype::F64 => encode_float(dtype, value as u64 as f64),
        Dtype::BOOL => (value != 0).into(),
        _ => value as u64,
    }
}

fn encode_float(dtype: Dtype, value: f64) -> u64 {
    match dtype {
        Dtype::F16 => f16::from_f64(value).to_bits().into(),
        Dtype::F32 => (value as f32).to_bits().into(),
        Dtype::F64 => value.to_bits(),
        Dtype::BOOL => (value != 0.0).into(),
        Dtype::U64 => value as u64,
        _ => value as i64 as u64,
    }
}
