//! Protobuf messages as trees of numbered fields, and the part of ONNX's schema that says which fields nest.

use crate::{Data, ReadError};

#[derive(Debug)]
pub enum Field {
    Varint(u64),
    /// Also the bytes of a fixed-width number.
    Bytes(Vec<u8>),
    Message(Message),
    /// A tensor's whole data, already sent where it belongs.
    Payload(Data),
}

#[derive(Debug, Default)]
pub struct Message(pub Vec<(u32, Field)>);

/// Splits a varint off the front. `None` when the bytes end inside it.
pub fn split_varint(bytes: &[u8]) -> Result<Option<(u64, &[u8])>, ReadError> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        if at == 10 {
            return Err(ReadError::malformed("a number is longer than ten bytes"));
        }
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            return Ok(Some((value, &bytes[at + 1..])));
        }
    }
    Ok(None)
}

impl Message {
    pub fn all(&self, number: u32) -> impl Iterator<Item = &Field> {
        self.0
            .iter()
            .filter(move |(found, _)| *found == number)
            .map(|(_, field)| field)
    }

    pub fn messages(&self, number: u32) -> impl Iterator<Item = &Message> {
        self.all(number).filter_map(|field| {
            if let Field::Message(message) = field {
                Some(message)
            } else {
                None
            }
        })
    }

    pub fn message(&self, number: u32) -> Option<&Message> {
        self.messages(number).next()
    }

    pub fn chunks(&self, number: u32) -> impl Iterator<Item = &[u8]> {
        self.all(number).filter_map(|field| {
            if let Field::Bytes(bytes) = field {
                Some(bytes.as_slice())
            } else {
                None
            }
        })
    }

    /// A repeated fixed-width field's bytes, packed or not.
    pub fn bytes(&self, number: u32) -> Vec<u8> {
        self.chunks(number).collect::<Vec<_>>().concat()
    }

    pub fn texts(&self, number: u32) -> impl Iterator<Item = String> {
        self.chunks(number)
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn text(&self, number: u32) -> String {
        self.texts(number).last().unwrap_or_default()
    }

    pub fn int(&self, number: u32) -> Option<i64> {
        self.all(number)
            .filter_map(|field| {
                if let Field::Varint(value) = field {
                    Some(*value as i64)
                } else {
                    None
                }
            })
            .last()
    }

    /// Visits a repeated integer field, packed or not.
    pub fn each_int(&self, number: u32, visit: &mut dyn FnMut(i64)) -> Result<(), ReadError> {
        for field in self.all(number) {
            match field {
                Field::Varint(value) => visit(*value as i64),
                Field::Bytes(packed) => {
                    let mut rest = packed.as_slice();
                    while !rest.is_empty() {
                        let value;
                        (value, rest) = split_varint(rest)?
                            .ok_or(ReadError::malformed("a list ends inside a number"))?;
                        visit(value as i64);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The bytes so far of a list that is being joined. They are taken out, to come back with the next item.
    pub fn take_list(&mut self, number: u32) -> Vec<u8> {
        match self.0.last_mut() {
            Some((last, Field::Bytes(bytes))) if *last == number => {
                let list = std::mem::take(bytes);
                self.0.pop();
                list
            }
            _ => Vec::new(),
        }
    }

    pub fn ints(&self, number: u32) -> Result<Vec<i64>, ReadError> {
        let mut values = Vec::new();
        self.each_int(number, &mut |value| values.push(value))
            .map(|()| values)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Port,
    Type,
    TensorType,
    /// A sequence's or an optional's type.
    Container,
    Shape,
    /// Two plain fields: an opset, a key and its value, or a dimension.
    Pair,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Skip,
    Keep,
    Nest(Kind),
    /// Tensor data that is, or may be, little-endian elements back to back.
    Payload,
    /// Tensor data as varints.
    Numbers,
    /// A list of numbers. Writers give each a field of its own, and a forest has millions, so they are joined.
    NumberList,
    /// Likewise, joined as `strings` packs them.
    StringList,
}

impl Kind {
    /// What to do with a field of this message. The numbers are those of onnx.proto.
    pub fn rule(self, field: u32) -> Rule {
        use Kind::*;
        match (self, field) {
            (Model, 7) | (Attribute, 6) => Rule::Nest(Graph),
            (Model, 25) => Rule::Nest(Function),
            (Model, 8) | (Function, 9) | (Tensor, 13) | (Shape, 1) => Rule::Nest(Pair),
            (Graph, 1) | (Function, 7) => Rule::Nest(Node),
            (Graph, 5) | (Attribute, 5) => Rule::Nest(Tensor),
            (Graph, 11 | 12) => Rule::Nest(Port),
            (Node, 5) | (Function, 11) => Rule::Nest(Attribute),
            (Port, 2) | (Attribute, 14) | (Container, 1) => Rule::Nest(Type),
            (Type, 4 | 9) => Rule::Nest(Container),
            (Type, 1) => Rule::Nest(TensorType),
            (TensorType, 2) => Rule::Nest(Shape),
            (Tensor, 4 | 9 | 10) => Rule::Payload,
            (Tensor, 5 | 7 | 11) => Rule::Numbers,
            (Attribute, 7 | 8) => Rule::NumberList,
            (Attribute, 9) | (Tensor, 6) => Rule::StringList,
            (Function, 1 | 4..=6 | 10 | 13)
            | (Node, 1..=4 | 7 | 8)
            | (Attribute, 1..=4 | 20 | 21)
            | (Tensor, 1 | 2 | 8 | 14)
            | (Port | TensorType, 1)
            | (Pair, 1 | 2) => Rule::Keep,
            _ => Rule::Skip,
        }
    }
}
