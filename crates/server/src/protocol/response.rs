//! Writes an inference response.

use axum::body::Bytes;
use onnx_kiln_wire::{Tensor, percentile};
use serde_json::{Value, json};

use super::VERSION;
use super::datatype::Datatype;
use super::request::Wanted;
use crate::error::{Error, Result};
use crate::hosts::Outcome;
use crate::quota::Account;

/// The bits of `X-Mode`.
#[derive(Clone, Copy)]
pub struct Mode {
    pub data: bool,
    pub perf: bool,
}

pub struct Encoded {
    pub body: Vec<u8>,
    /// The value of `Inference-Header-Content-Length`, if any output is binary.
    pub json_bytes: Option<usize>,
}

pub fn write(
    model: &str,
    wanted: &Wanted,
    mode: Mode,
    outcome: Outcome,
    account: &Account,
) -> Result<Encoded> {
    let Outcome {
        ran,
        mut body,
        device,
    } = outcome;
    let mut head = json!({ "model_name": model, "model_version": VERSION });
    if let Some(id) = &wanted.id {
        head["id"] = json!(id);
    }
    if mode.perf {
        head["parameters"] = timings(ran.times_ms, &device)?;
    }
    let outputs = ran
        .outputs
        .into_iter()
        .filter(|_| mode.data)
        .map(|tensor| Output::new(tensor, &mut body, wanted));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    account.charge(outputs.iter().map(Output::most_bytes).sum())?;

    let mut text = Vec::new();
    with_array(&head, "outputs", &outputs, &mut text, Output::print);
    let json_bytes = outputs
        .iter()
        .any(|output| output.is_binary)
        .then_some(text.len());
    outputs
        .iter()
        .filter(|output| output.is_binary)
        .for_each(|output| text.extend_from_slice(&output.elements));
    Ok(Encoded {
        body: text,
        json_bytes,
    })
}

fn timings(times_ms: Vec<f64>, device: &str) -> Result<Value> {
    let at = |share| {
        percentile(times_ms.clone(), share).ok_or_else(|| Error::internal("its host timed no run"))
    };
    Ok(json!({
        "perf_median_ms": at(0.5)?,
        "perf_p95_ms": at(0.95)?,
        "perf_runs": times_ms.len(),
        "perf_device": device,
    }))
}

struct Output {
    tensor: Tensor,
    datatype: &'static Datatype,
    elements: Bytes,
    is_binary: bool,
}

impl Output {
    /// Its elements come off the front of `body`.
    fn new(tensor: Tensor, body: &mut Bytes, wanted: &Wanted) -> Result<Self> {
        let datatype =
            Datatype::of_host(&tensor.r#type).filter(|_| tensor.bytes <= body.len() as u64);
        let datatype =
            datatype.ok_or_else(|| Error::internal(format_args!("it cannot send {tensor:?}")))?;
        let is_binary = wanted
            .outputs
            .iter()
            .find(|(name, _)| *name == tensor.name)
            .map_or(wanted.binary, |wish| wish.1);
        Ok(Self {
            elements: body.split_to(tensor.bytes as usize),
            tensor,
            datatype,
            is_binary,
        })
    }

    fn most_bytes(&self) -> u64 {
        if self.is_binary {
            return self.tensor.bytes;
        }
        let units = self.tensor.bytes / self.datatype.bytes.unwrap_or(1) as u64;
        units * self.datatype.text_bytes as u64
    }

    fn print(&self, text: &mut Vec<u8>) {
        let mut head = json!({ "name": self.tensor.name, "datatype": self.datatype.name, "shape": self.tensor.dims });
        if self.is_binary {
            head["parameters"] = json!({ "binary_data_size": self.tensor.bytes });
            text.extend(head.to_string().bytes());
        } else {
            with_array(
                &head,
                "data",
                self.datatype.split(&self.elements),
                text,
                self.datatype.print,
            );
        }
    }
}

/// Prints `object` with one more field, whose items never become a tree in memory.
fn with_array<T>(
    object: &Value,
    key: &str,
    items: impl IntoIterator<Item = T>,
    text: &mut Vec<u8>,
    print: impl Fn(T, &mut Vec<u8>),
) {
    text.extend(object.to_string().bytes());
    text.pop();
    text.extend(format!(",\"{key}\":[").bytes());
    for item in items {
        print(item, text);
        text.push(b',');
    }
    text.pop_if(|last| *last == b',');
    text.extend(b"]}");
}
