//! Reads an inference request.

use std::collections::HashSet;
use std::fmt;

use axum::body::Bytes;
use onnx_kiln_onnx::limits::RANK;
use onnx_kiln_wire::{ErrorKind, Tensor};
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::datatype::{DATATYPES, Datatype};
use super::elements;
use crate::error::{Error, Result};
use crate::quota::Account;

const MAX_TENSORS: usize = 4096;

pub struct Inference {
    pub inputs: Vec<Tensor>,
    pub elements: Vec<Bytes>,
    pub wanted: Wanted,
}

/// What the response should hold.
pub struct Wanted {
    pub id: Option<String>,
    /// Each name, and whether it goes as binary. If there are none, all outputs are wanted.
    pub outputs: Vec<(String, bool)>,
    pub binary: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `inputs`")]
struct Json<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: AtMost<Input<'a>, MAX_TENSORS>,
    outputs: Option<AtMost<Output, MAX_TENSORS>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `name`, `shape` and `datatype`")]
struct Input<'a> {
    name: String,
    shape: AtMost<u64, RANK>,
    datatype: String,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `name`")]
struct Output {
    name: String,
    parameters: Option<Parameters>,
}

/// Others, such as Triton's `priority`, do not change a result and are ignored.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Parameters {
    binary_data_size: Option<u64>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    classification: Option<u64>,
    shared_memory_region: Option<IgnoredAny>,
    sequence_id: Option<Box<RawValue>>,
}

fn supported(parameters: Option<Parameters>) -> Result<Parameters> {
    let parameters = parameters.unwrap_or_default();
    let refused = match &parameters {
        Parameters {
            classification: Some(1..),
            ..
        } => "classification",
        Parameters {
            shared_memory_region: Some(_),
            ..
        } => "shared_memory_region",
        Parameters {
            sequence_id: Some(id),
            ..
        } if !["0", "\"\""].contains(&id.get()) => "sequence_id",
        _ => return Ok(parameters),
    };
    Err(Error::invalid(format!(
        "This server does not support the parameter '{refused}'."
    )))
}

/// `json_bytes` is the value of `Inference-Header-Content-Length`.
pub fn read(body: &Bytes, json_bytes: Option<u64>, account: &Account) -> Result<Inference> {
    let length = body.len() as u64;
    let json_bytes = json_bytes.unwrap_or(length);
    if json_bytes > length {
        let message = format!(
            "Inference-Header-Content-Length is {json_bytes}, but the body has {length} bytes."
        );
        return Err(Error::invalid(message));
    }
    let json: Json<'_> = serde_json::from_slice(&body[..json_bytes as usize]).map_err(|error| {
        Error::invalid(format!(
            "The body is not the JSON of an inference request: {error}."
        ))
    })?;
    let outputs = json.outputs.map(|outputs| outputs.0).unwrap_or_default();
    distinct("input", json.inputs.0.iter().map(|input| &*input.name))?;
    distinct("output", outputs.iter().map(|output| &*output.name))?;

    let binary = supported(json.parameters)?
        .binary_data_output
        .unwrap_or(false);
    let wish = |output: Output| {
        Ok((
            output.name,
            supported(output.parameters)?.binary_data.unwrap_or(binary),
        ))
    };
    let wanted = Wanted {
        id: json.id,
        outputs: outputs.into_iter().map(wish).collect::<Result<_>>()?,
        binary,
    };

    let mut rest = body.slice(json_bytes as usize..);
    let tensors = json
        .inputs
        .0
        .into_iter()
        .map(|input| tensor(input, &mut rest, account));
    let (inputs, elements) = tensors.collect::<Result<_>>()?;
    if !rest.is_empty() {
        return Err(Error::invalid(format!(
            "The body ends with {} bytes that belong to no input.",
            rest.len()
        )));
    }
    Ok(Inference {
        inputs,
        elements,
        wanted,
    })
}

fn distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = names.find(|name| !seen.insert(*name));
    repeated.map_or(Ok(()), |name| {
        Err(Error::invalid(format!(
            "The request names the {kind} '{name}' twice."
        )))
    })
}

/// Binary elements come off the front of `rest`.
fn tensor(input: Input<'_>, rest: &mut Bytes, account: &Account) -> Result<(Tensor, Bytes)> {
    let Input {
        name,
        shape: AtMost(shape),
        datatype,
        parameters,
        data,
    } = input;
    let Some(datatype) = Datatype::named(&datatype) else {
        let known = DATATYPES
            .each_ref()
            .map(|datatype| datatype.name)
            .join(", ");
        return Err(Error::bad(
            ErrorKind::InputType,
            format!("Input '{name}' has the datatype '{datatype}'. Use one of {known}."),
        ));
    };
    let count = shape
        .iter()
        .fold(1, |count: u64, &size| count.saturating_mul(size));
    // The host counts strings.
    let fixed_bytes = datatype.bytes.map(|each| count.saturating_mul(each as u64));
    let wrong_length = |message: String| Err(Error::bad(ErrorKind::InputLength, message));
    let elements: Bytes = match (data, supported(parameters)?.binary_data_size) {
        (Some(data), None) if count > data.get().len() as u64 => {
            return Err(elements::misfit(&name, &shape, "it has too few elements"));
        }
        (Some(data), None) => {
            account.charge(datatype.most_bytes(count, data.get().len()))?;
            elements::read(&name, datatype, &shape, count, data)?.into()
        }
        (None, Some(size)) if fixed_bytes.is_some_and(|bytes| bytes != size) => {
            let bytes = fixed_bytes.unwrap_or_default();
            let needed = format!("{} of the shape {shape:?} takes {bytes}", datatype.name);
            return wrong_length(format!(
                "Input '{name}' has a binary_data_size of {size}, but {needed}."
            ));
        }
        (None, Some(size)) if size > rest.len() as u64 => {
            let left = format!(
                "only {} follow the JSON, whose length is Inference-Header-Content-Length",
                rest.len()
            );
            return wrong_length(format!("Input '{name}' needs {size} bytes, but {left}."));
        }
        (None, Some(size)) => rest.split_to(size as usize),
        _ => {
            return Err(Error::invalid(format!(
                "Input '{name}' needs either `data` or the parameter binary_data_size."
            )));
        }
    };
    Ok((
        Tensor {
            name,
            r#type: datatype.host_name.into(),
            dims: shape,
            bytes: elements.len() as u64,
        },
        elements,
    ))
}

/// An array that is refused as soon as it is too long, since its items take more memory than their text.
struct AtMost<T, const N: usize>(Vec<T>);

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for AtMost<T, N> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for AtMost<T, N> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == N {
                return Err(de::Error::custom(format_args!(
                    "an array is past its limit of {N} items"
                )));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}
