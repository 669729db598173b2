//! Reads a tensor's `data`. Each number goes from its text straight to the tensor's type, so none is rounded twice.

use std::fmt;

use onnx_kiln_wire::ErrorKind;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::datatype::Datatype;
use crate::error::{Error, Result};

/// `data` is flat, or nested as `shape` says. `count` is the product of `shape`, and its memory has been charged for.
pub fn read(
    name: &str,
    datatype: &Datatype,
    shape: &[u64],
    count: u64,
    data: &RawValue,
) -> Result<Vec<u8>> {
    let mut tensor = Tensor {
        name,
        datatype,
        shape,
        bytes: Vec::with_capacity(datatype.most_bytes(count, data.get().len()) as usize),
    };
    match data.get().strip_prefix('[').map(str::trim_start) {
        Some(inside) if inside.starts_with('[') => tensor.nested(data, shape),
        None if shape.is_empty() => tensor.nested(data, &[]),
        _ => tensor.nested(data, &[count]),
    }?;
    Ok(tensor.bytes)
}

pub fn misfit(name: &str, shape: &[u64], found: impl fmt::Display) -> Error {
    let rule = "Give all its elements in one flat array, or nest them as the shape says";
    Error::bad(
        ErrorKind::InputLength,
        format!("The data of input '{name}' does not fit the shape {shape:?}: {found}. {rule}."),
    )
}

struct Tensor<'a> {
    name: &'a str,
    datatype: &'a Datatype,
    shape: &'a [u64],
    bytes: Vec<u8>,
}

impl Tensor<'_> {
    /// Recurses once for each of `sizes`, however deep the JSON is.
    fn nested(&mut self, json: &RawValue, sizes: &[u64]) -> Result<()> {
        let (name, text) = (self.name, json.get());
        match (sizes.split_first(), text.starts_with('[')) {
            (Some((&size, inner)), true) => {
                let row = Row {
                    tensor: self,
                    size,
                    inner,
                };
                serde_json::Deserializer::from_str(text)
                    .deserialize_seq(row)
                    .map_err(Error::internal)?
            }
            (Some(_), false) => Err(misfit(
                name,
                self.shape,
                format_args!("{text:.40} is not an array"),
            )),
            (None, true) => Err(misfit(name, self.shape, "an array stands for an element")),
            (None, false) => (self.datatype.parse)(text, &mut self.bytes).ok_or_else(|| {
                let at = self.datatype.split(&self.bytes).count();
                let datatype = self.datatype.name;
                Error::bad(
                    ErrorKind::InputType,
                    format!(
                        "Input '{name}' holds {text:.40} at {at}, which {datatype} cannot hold."
                    ),
                )
            }),
        }
    }
}

struct Row<'r, 'a> {
    tensor: &'r mut Tensor<'a>,
    size: u64,
    inner: &'r [u64],
}

impl<'de> Visitor<'de> for Row<'_, '_> {
    type Value = Result<()>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut outcome) = (0, Ok(()));
        while let Some(item) = items.next_element()? {
            found += 1;
            if found <= self.size && outcome.is_ok() {
                outcome = self.tensor.nested(item, self.inner);
            }
        }
        let Tensor { name, shape, .. } = self.tensor;
        let wrong_length = || {
            misfit(
                name,
                shape,
                format_args!("an array has {found} items, not {}", self.size),
            )
        };
        Ok(if found == self.size {
            outcome
        } else {
            Err(wrong_length())
        })
    }
}
