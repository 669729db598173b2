//! Operators whose results depend on comparing elements. All their inputs are on the host.

mod non_zero;
mod suppression;
mod top_k;
mod unique;

use onnx_kiln_kernels::{Wide, WideType};

pub(super) use self::non_zero::true_positions;
use super::*;

/// A tensor's elements in the type of 64 bits that holds them.
struct Widened {
    of: WideType,
    dense: Value,
}

impl Widened {
    fn new(x: &Value) -> Result<Self> {
        let (of, dtype) = match x.dtype() {
            Dtype::U64 => (WideType::U64, Dtype::U64),
            dtype if dtype.is_float() => (WideType::F64, Dtype::F64),
            _ => (WideType::I64, Dtype::I64),
        };
        let dense = convert(x, dtype)?.row_major()?;
        Ok(Self { of, dense })
    }

    fn numbers(&self) -> Wide<'_> {
        let bits = match self.dense.dense_bytes() {
            [] => &[],
            bytes => bytemuck::cast_slice(bytes),
        };
        Wide { of: self.of, bits }
    }
}
