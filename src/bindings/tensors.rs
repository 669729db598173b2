//! Inputs as the protocol has them: `{type, data, dims}`, with the data in a typed array or an array of strings.

use js_sys::{Array, ArrayBuffer, Reflect, Symbol, Uint8Array};
use onnx_kiln_onnx::{Dtype, Port, strings};
use wasm_bindgen::prelude::*;

use super::get;
use crate::backend::Engine;
use crate::error::{bail, ensure};

use crate::{Error, ErrorKind, Result, Signature, Value, input};

/// The array that holds a type, then any other that is accepted for it.
fn array_names(dtype: Dtype) -> &'static [&'static str] {
    match dtype {
        Dtype::F16 => &["Uint16Array", "Float16Array"],
        Dtype::F32 => &["Float32Array"],
        Dtype::F64 => &["Float64Array"],
        Dtype::I8 => &["Int8Array"],
        Dtype::I16 => &["Int16Array"],
        Dtype::I32 => &["Int32Array"],
        Dtype::I64 => &["BigInt64Array"],
        Dtype::U16 => &["Uint16Array"],
        Dtype::U32 => &["Uint32Array"],
        Dtype::U64 => &["BigUint64Array"],
        _ => &["Uint8Array", "Uint8ClampedArray"],
    }
}

pub(super) fn dims(name: &str, tensor: &JsValue) -> Result<Vec<usize>> {
    let size = |size: JsValue| {
        size.as_f64()
            .filter(|size| *size >= 0.0 && size.fract() == 0.0)
    };
    let sizes = get(tensor, "dims")
        .dyn_ref::<Array>()
        .and_then(|dims| dims.iter().map(size).collect::<Option<Vec<_>>>());
    let Some(sizes) = sizes else {
        bail!(
            InvalidArgument,
            "Input '{name}' needs dims: an array of whole numbers."
        )
    };
    let dims: Vec<usize> = sizes.into_iter().map(|size| size as usize).collect();
    input::check_dims(name, &dims)?;
    Ok(dims)
}

pub(super) fn import(engine: &Engine, port: &Port, tensor: &JsValue) -> Result<Value> {
    let Port { name, dtype, .. } = port;
    let Some(given) = get(tensor, "type").as_string() else {
        bail!(
            InvalidArgument,
            "Input '{name}' must be a tensor: {{type, data, dims}}."
        )
    };
    Signature::check_type(port, &given)?;
    let (dims, data) = (dims(name, tensor)?, get(tensor, "data"));
    if *dtype == Dtype::STRING {
        return import_strings(name, &dims, &data);
    }

    // The tag is right for an array of any realm, and for Node's Buffer.
    let tag = ArrayBuffer::is_view(&data).then(|| {
        Reflect::get(&data, &Symbol::to_string_tag())
            .ok()?
            .as_string()
    });
    let (found, accepted) = (
        tag.flatten().unwrap_or("no typed array".into()),
        array_names(*dtype),
    );
    let expected = accepted[0];
    ensure!(
        accepted.contains(&&*found),
        InputType,
        "Input '{name}' has {found} for data, but {dtype} takes {expected}."
    );
    let data: Uint8Array = data.unchecked_into();
    input::check_length(name, &dims, data.length() as usize)?;
    input::import(engine, *dtype, &dims, &|bytes| {
        Uint8Array::new_with_byte_offset_and_length(
            &data.buffer(),
            data.byte_offset(),
            data.byte_length(),
        )
        .copy_to_uninit(bytes)
    })
}

fn import_strings(name: &str, dims: &[usize], data: &JsValue) -> Result<Value> {
    let refusal = || {
        let message = format!("Input '{name}' needs an array of strings for data.");
        Error::new(ErrorKind::InputType, message)
    };
    let array: &Array = data.dyn_ref().ok_or_else(refusal)?;
    input::check_length(name, dims, array.length() as usize)?;
    let mut packed = Vec::new();
    for element in array.iter() {
        strings::push(
            &mut packed,
            element.as_string().ok_or_else(refusal)?.as_bytes(),
        );
    }
    Ok(Value::from_packed_strings(dims, packed))
}
