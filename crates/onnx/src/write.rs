//! Writes ONNX files: the rewritten graph that the compiler hands to burn-onnx, and the models of tests.

use crate::{Attribute, Dim, Dtype, Port};

/// A protobuf message, built field by field.
#[derive(Clone, Default)]
pub struct Proto(pub Vec<u8>);

impl Proto {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, number: u64, value: i64) -> Self {
        self.varint(number << 3).varint(value as u64)
    }

    pub fn bytes(self, number: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self
            .varint(number << 3 | 2)
            .varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    pub fn each(self, number: u64, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        items
            .into_iter()
            .fold(self, |message, item| message.bytes(number, item))
    }

    fn float(self, number: u64, value: f32) -> Self {
        let mut message = self.varint(number << 3 | 5);
        message.0.extend(value.to_le_bytes());
        message
    }
}

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A tensor without its data.
pub fn tensor_head(name: &str, dtype: Dtype, dims: &[usize]) -> Proto {
    dims.iter()
        .fold(Proto::default(), |message, &size| {
            message.int(1, size as i64)
        })
        .int(2, dtype.0.into())
        .bytes(8, name)
}

pub fn tensor(name: &str, dtype: Dtype, dims: &[usize], data: &[u8]) -> Proto {
    tensor_head(name, dtype, dims).bytes(9, data)
}

/// An attribute that holds a tensor or a graph has no such value here: add field 5 or 6 to the result.
pub fn attribute(name: &str, value: &Attribute) -> Proto {
    let message = Proto::default().bytes(1, name);
    match value {
        Attribute::Float(x) => message.float(2, *x).int(20, 1),
        Attribute::Int(x) => message.int(3, *x).int(20, 2),
        Attribute::Text(x) => message.bytes(4, x).int(20, 3),
        Attribute::Tensor(_) => message.int(20, 4),
        Attribute::Body(_) => message.int(20, 5),
        Attribute::Floats(xs) => xs
            .iter()
            .fold(message, |message, x| message.float(7, *x))
            .int(20, 6),
        Attribute::Ints(xs) => xs
            .iter()
            .fold(message, |message, x| message.int(8, *x))
            .int(20, 7),
        Attribute::Texts(xs) => message.each(9, xs).int(20, 8),
        Attribute::Type { .. } | Attribute::Other => message,
    }
}

/// `op` may begin with a domain, as in `com.microsoft.Attention`.
pub fn node(
    op: &str,
    inputs: &[impl AsRef<[u8]>],
    outputs: &[impl AsRef<[u8]>],
    attributes: Vec<Proto>,
) -> Proto {
    let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
    Proto::default()
        .each(1, inputs)
        .each(2, outputs)
        .bytes(4, op)
        .each(5, attributes)
        .bytes(7, domain)
}

fn port(port: &Port) -> Proto {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => Proto::default().int(1, *size as i64),
        Dim::Free(name) => Proto::default().bytes(2, name),
    };
    let shape = port
        .shape
        .as_ref()
        .map(|dims| Proto::default().each(1, dims.iter().map(dim)));
    let tensor = Proto::default().int(1, port.dtype.0.into()).each(2, shape);
    Proto::default()
        .bytes(1, &port.name)
        .bytes(2, Proto::default().bytes(1, tensor))
}

pub fn graph(nodes: &[Proto], initializers: &[Proto], inputs: &[Port], outputs: &[Port]) -> Proto {
    let body = Proto::default()
        .each(1, nodes)
        .bytes(2, "graph")
        .each(5, initializers);
    body.each(11, inputs.iter().map(port))
        .each(12, outputs.iter().map(port))
}

pub fn model(graph: Proto, opsets: &[(&str, i64)]) -> Proto {
    let opsets = opsets
        .iter()
        .map(|(domain, version)| Proto::default().bytes(1, domain).int(2, *version));
    Proto::default().int(1, 8).bytes(7, graph).each(8, opsets)
}
