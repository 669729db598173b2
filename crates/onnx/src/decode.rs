//! Gives protobuf fields their ONNX meaning. Values are still known by name here.

use crate::wire::{Field, Message};
use crate::{Attribute, Data, Dim, Dtype, Fault, Port, ReadError, Slot, limits, strings};

pub type Opsets = Vec<(String, i64)>;

pub struct Model {
    pub opsets: Opsets,
    pub graph: Graph,
    pub functions: Vec<Function>,
    /// All the file's tensors. Their `value` is not set yet.
    pub tensors: Vec<Slot>,
}

pub struct Function {
    /// With its domain and overload, as `Node::callee`.
    pub name: String,
    pub opsets: Opsets,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The names of the attributes that have no default.
    pub attributes: Vec<String>,
    pub defaults: Vec<(String, Argument)>,
    pub nodes: Vec<Node>,
}

#[derive(Default)]
pub struct Graph {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub initializers: Vec<(String, usize)>,
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub name: String,
    pub domain: String,
    pub op: String,
    pub callee: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Argument)>,
}

impl Node {
    /// What messages call it.
    pub fn label(&self) -> &str {
        if self.name.is_empty() {
            self.outputs.first().unwrap_or(&self.op)
        } else {
            &self.name
        }
    }
}

pub enum Argument {
    Plain(Attribute),
    Tensor(usize),
    Graph(Graph),
    /// Stands for an attribute of the call, in a function.
    Reference(String),
}

/// Moves the messages of one field out, so that tensor data is not copied.
fn take(message: &mut Message, number: u32) -> impl Iterator<Item = Message> {
    message
        .0
        .iter_mut()
        .filter_map(move |(found, field)| match field {
            Field::Message(inner) if *found == number => Some(std::mem::take(inner)),
            _ => None,
        })
}

fn domain(text: String) -> String {
    if text == "ai.onnx" {
        String::new()
    } else {
        text
    }
}

fn opsets(message: &Message, number: u32) -> Opsets {
    message
        .messages(number)
        .map(|opset| (domain(opset.text(1)), opset.int(2).unwrap_or(1)))
        .collect()
}

pub fn model(mut message: Message) -> Result<Model, ReadError> {
    let mut tensors = Vec::new();
    let graph = graph(
        take(&mut message, 7).next().unwrap_or_default(),
        &mut tensors,
    )?;
    let function = |mut function: Message| {
        Ok(Function {
            name: format!(
                "{}.{}:{}",
                domain(function.text(10)),
                function.text(1),
                function.text(13)
            ),
            opsets: opsets(&function, 9),
            inputs: function.texts(4).collect(),
            outputs: function.texts(5).collect(),
            attributes: function.texts(6).collect(),
            defaults: attributes(&mut function, 11, &mut tensors)?,
            nodes: nodes(&mut function, 7, &mut tensors)?,
        })
    };
    let functions = take(&mut message, 25)
        .map(function)
        .collect::<Result<_, ReadError>>()?;
    Ok(Model {
        opsets: opsets(&message, 8),
        graph,
        functions,
        tensors,
    })
}

fn graph(mut message: Message, tensors: &mut Vec<Slot>) -> Result<Graph, ReadError> {
    let initializers =
        take(&mut message, 5).map(|inner| Ok((inner.text(8), tensor(inner, tensors)?)));
    Ok(Graph {
        initializers: initializers.collect::<Result<_, ReadError>>()?,
        nodes: nodes(&mut message, 1, tensors)?,
        inputs: message.messages(11).map(port).collect(),
        outputs: message.messages(12).map(port).collect(),
    })
}

const SEQUENCE_TYPE: u32 = 4;
const OPTIONAL_TYPE: u32 = 9;

/// The type of what a sequence or an optional holds, if `field` is set in this type.
fn held_type(kind: &Message, field: u32) -> Option<&Message> {
    kind.message(field)?.message(1)
}

fn type_attribute(kind: &Message) -> Option<Attribute> {
    let item = held_type(kind, SEQUENCE_TYPE);
    let tensor = item.unwrap_or(kind).message(1)?;
    Some(Attribute::Type {
        dtype: Dtype::from_number(tensor.int(1)?),
        is_sequence: item.is_some(),
    })
}

fn port(message: &Message) -> Port {
    // An optional tensor crosses as the tensor that it holds.
    let kind = message
        .message(2)
        .map(|kind| held_type(kind, OPTIONAL_TYPE).unwrap_or(kind));
    let tensor = kind.and_then(|kind| kind.message(1));
    let dim = |dim: &Message| match dim.int(1) {
        Some(size @ 0..) => Dim::Fixed(size as u64),
        _ => Dim::Free(dim.text(2)),
    };
    Port {
        name: message.text(1),
        dtype: Dtype::from_number(tensor.and_then(|tensor| tensor.int(1)).unwrap_or(0)),
        shape: tensor
            .and_then(|tensor| tensor.message(2))
            .map(|shape| shape.messages(1).map(dim).collect()),
    }
}

fn nodes(
    message: &mut Message,
    number: u32,
    tensors: &mut Vec<Slot>,
) -> Result<Vec<Node>, ReadError> {
    let node = |mut node: Message| {
        let (domain, op) = (domain(node.text(7)), node.text(4));
        Ok(Node {
            name: node.text(3),
            callee: format!("{domain}.{op}:{}", node.text(8)),
            inputs: node.texts(1).collect(),
            outputs: node.texts(2).collect(),
            attributes: attributes(&mut node, 5, tensors)?,
            domain,
            op,
        })
    };
    take(message, number).map(node).collect()
}

fn attributes(
    owner: &mut Message,
    number: u32,
    tensors: &mut Vec<Slot>,
) -> Result<Vec<(String, Argument)>, ReadError> {
    take(owner, number)
        .map(|message| Ok((message.text(1), argument(message, tensors)?)))
        .collect()
}

fn argument(mut message: Message, tensors: &mut Vec<Slot>) -> Result<Argument, ReadError> {
    if let Some(name) = message.texts(21).find(|name| !name.is_empty()) {
        return Ok(Argument::Reference(name));
    }
    if let Some(inner) = take(&mut message, 5).next() {
        return tensor(inner, tensors).map(Argument::Tensor);
    }
    if let Some(inner) = take(&mut message, 6).next() {
        return graph(inner, tensors).map(Argument::Graph);
    }
    let floats = |number| {
        message
            .bytes(number)
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(f32::from_le_bytes)
            .collect::<Vec<_>>()
    };
    // Old files leave the type out. It is one less than the number of the field that holds the value.
    let kind = message.int(20).or(message
        .0
        .iter()
        .find(|(number, _)| *number > 1)
        .map(|(n, _)| i64::from(n - 1)));
    Ok(Argument::Plain(match kind {
        Some(1) => Attribute::Float(floats(2).pop().unwrap_or(0.0)),
        Some(2) => Attribute::Int(message.int(3).unwrap_or(0)),
        Some(3) => Attribute::Text(message.text(4)),
        Some(6) => Attribute::Floats(floats(7)),
        Some(7) => Attribute::Ints(message.ints(8)?),
        Some(8) => {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            Attribute::Texts(
                message
                    .chunks(9)
                    .flat_map(strings::unpack)
                    .map(text)
                    .collect(),
            )
        }
        Some(13) => message
            .message(14)
            .and_then(type_attribute)
            .unwrap_or(Attribute::Other),
        _ => Attribute::Other,
    }))
}

/// A tensor's type, its dimensions and the length of its data.
pub fn tensor_type(message: &Message) -> Result<(Dtype, Vec<usize>, usize), ReadError> {
    let (dtype, dims) = (
        Dtype::from_number(message.int(2).unwrap_or(0)),
        message.ints(1)?,
    );
    let refuse = |fault, what: &str| {
        Err(ReadError::new(
            fault,
            format!("tensor '{}' {what}", message.text(8)),
        ))
    };
    if dims.iter().any(|&size| size < 0) {
        return refuse(Fault::Malformed, "has a negative dimension");
    }
    if dims.len() > limits::RANK {
        return refuse(Fault::Limit, "has more than 32 dimensions");
    }
    let bits = dims
        .iter()
        .try_fold(dtype.bits().max(4) as u64, |bits, &size| {
            bits.checked_mul(size.max(1) as u64)
        });
    if bits.is_none_or(|bits| bits / 8 > limits::TENSOR_BYTES) {
        return refuse(Fault::Limit, "is larger than 2 GiB");
    }
    let slot = Slot {
        value: 0,
        dtype,
        dims: dims.iter().map(|&size| size as usize).collect(),
        data: Data::Stored(0),
    };
    let len = slot.byte_len();
    Ok((dtype, slot.dims, len))
}

fn tensor(mut message: Message, tensors: &mut Vec<Slot>) -> Result<usize, ReadError> {
    let (dtype, dims, len) = tensor_type(&message)?;
    let name = message.text(8);
    let invalid = |what: String| Err(ReadError::malformed(format!("tensor '{name}' {what}")));
    let payload = message
        .0
        .iter()
        .position(|(_, field)| matches!(field, Field::Payload(_)));
    let data = if dtype == Dtype::STRING {
        let packed = message.bytes(6);
        let count = strings::unpack(&packed).count();
        if count != dims.iter().product() {
            return invalid(format!("holds {count} strings, which do not fill {dims:?}"));
        }
        Data::Bytes(packed)
    } else if message.int(14) == Some(1) {
        let entry = |key| {
            message
                .messages(13)
                .find(|entry| entry.text(1) == key)
                .map(|entry| entry.text(2))
        };
        let number = |key, default: u64| {
            entry(key).map_or(Some(default), |text| text.trim().parse::<u64>().ok())
        };
        match (entry("location"), number("offset", 0), number("length", 0)) {
            (Some(path), Some(offset @ ..0x1_0000_0000_0000), Some(length))
                if length == 0 || length == len as u64 =>
            {
                Data::External { path, offset }
            }
            _ => {
                return invalid(format!(
                    "has no valid place for its {len} bytes of external data"
                ));
            }
        }
    } else if let Some(at) = payload {
        // The data was measured against the fields ahead of it, so none of those may follow.
        let redeclared = message.0[at..].iter().any(|(number, _)| *number <= 2);
        match message.0.swap_remove(at) {
            (_, Field::Payload(data)) if !redeclared => data,
            _ => return invalid("changes its type or shape after its data".into()),
        }
    } else {
        let mut bytes = [4, 9, 10].map(|number| message.bytes(number)).concat();
        let width = dtype.bits().div_ceil(8).min(8);
        for number in [5, 7, 11] {
            message.each_int(number, &mut |value| {
                bytes.extend_from_slice(&value.to_le_bytes()[..width])
            })?;
        }
        if bytes.len() != len {
            return invalid(format!(
                "holds {} bytes, but {dtype}{dims:?} takes {len}",
                bytes.len()
            ));
        }
        Data::Bytes(bytes)
    };
    tensors.push(Slot {
        value: 0,
        dtype,
        dims,
        data,
    });
    Ok(tensors.len() - 1)
}
