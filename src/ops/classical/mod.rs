//! Classical models, and strings. All of these calls compute on the host.

mod forest;
mod keys;
mod ngrams;
mod scores;
mod strings;
mod svm;

use std::any::Any;

use onnx_kiln_plan::Dtype;

use crate::error::bail;
use crate::memory::{element_count, zeroed};
use crate::{Result, Value};

/// The result of a `Pack…` call.
fn pack(object: impl Any) -> Value {
    Value::from_object(Dtype::U8, &[], object)
}

fn unpack<T: Any>(packed: &Value) -> &T {
    packed
        .object()
        .expect("the compiler pairs each call with the one that packs for it")
}

/// The numbers of rows and of columns.
fn matrix_dims(features: &Value) -> Result<[usize; 2]> {
    match *features.dims() {
        [rows, columns] => Ok([rows, columns]),
        _ => bail!(
            ShapeMismatch,
            "the features have the shape {:?}, which is no matrix's.",
            features.dims()
        ),
    }
}

/// Rows of scores, as they are computed.
struct Matrix {
    dims: [usize; 2],
    elements: Vec<f64>,
}

impl Matrix {
    fn zeros(rows: usize, width: usize) -> Result<Self> {
        let dims = [rows, width];
        let elements = zeroed(element_count(&dims)?)?;
        Ok(Self { dims, elements })
    }

    fn read(scores: &Value) -> Result<Self> {
        Ok(Self {
            dims: matrix_dims(scores)?,
            elements: scores.to_doubles()?,
        })
    }

    fn row(&mut self, number: usize) -> &mut [f64] {
        let [_, width] = self.dims;
        &mut self.elements[number * width..][..width]
    }

    fn into_value(self, dtype: Dtype) -> Result<Value> {
        Value::from_doubles(dtype, &self.dims, self.elements)
    }
}
