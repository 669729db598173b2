//! The CPU's shortcut for a program on a few dense floats, where views and their orders would take most of the time.

use std::sync::Arc;

use onnx_kiln_kernels::{FEW, map_few};
use onnx_kiln_plan::placement;

use super::*;
use crate::Layout;
use crate::backend::Buffer;

/// Smaller vectors on the host are often scales for shapes, so every engine computes them with the same code.
const LEAST_ON_HOST: usize = 8;

/// Like `map` with a result of float32. `None` if the operands do not allow the shortcut.
pub fn try_map(values: &[Value], program: Program<'_>) -> Result<Option<Value>> {
    let Some(widest) = values
        .iter()
        .max_by_key(|value| (value.rank(), value.len()))
    else {
        return Ok(None);
    };
    let (dims, len) = (widest.dims(), widest.len());
    let stays_on_host = values.iter().all(Value::is_on_host)
        && placement::map_stays_on_host(Dtype::F32, Some(dims));
    if len > FEW || stays_on_host && len < LEAST_ON_HOST {
        return Ok(None);
    }
    let mut operands = Vec::with_capacity(values.len());
    for value in values {
        let is_suffix = || value.dims().iter().eq(&dims[dims.len() - value.rank()..]);
        match value.dense_floats() {
            Some(floats) if floats.len() == 1 || floats.len() == len && is_suffix() => {
                operands.push(floats);
            }
            _ => return Ok(None),
        }
    }
    let result = float(View {
        buffer: Buffer::Memory(Arc::new(map_few(program, &operands, len)?)),
        layout: Layout {
            offset: 0,
            ..widest.layout().clone()
        },
    });
    Ok(if stays_on_host {
        result.shared_with_host()
    } else {
        Some(result)
    })
}
