//! The text that a graph's fingerprint hashes.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use crate::{Attribute, Dim, Graph};

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn value(id: &usize) -> String {
    format!("%{id}")
}

/// With its length, so that no name can pass for the text around it.
fn quoted(text: &String) -> String {
    format!("{}'{text}'", text.len())
}

fn float(x: &f32) -> String {
    format!("{:#x}", x.to_bits())
}

impl Graph {
    /// One line for each input, output, slot, node and body, with the name of the slot or node that it is about.
    /// The lines hold all that generated code depends on, except the few slots whose values the compiler used.
    pub fn outline(&self, mut visit: impl FnMut(&str, &str)) {
        for port in &self.inputs {
            let dim = |dim: &Dim| {
                if let Dim::Fixed(size) = dim {
                    size.to_string()
                } else {
                    "?".into()
                }
            };
            let shape = port
                .shape
                .as_ref()
                .map_or("any".into(), |dims| list(dims, dim));
            visit(
                &format!("input {}: {}[{shape}]", quoted(&port.name), port.dtype),
                "",
            );
        }
        self.outputs.iter().for_each(|port| {
            visit(
                &format!("output {}: {}", quoted(&port.name), port.dtype),
                "",
            )
        });
        for node in &self.nodes {
            let inputs = list(&node.inputs, |input| {
                input.as_ref().map_or("_".into(), value)
            });
            let (outputs, op) = (list(&node.outputs, value), quoted(&node.op));
            let mut line = format!(
                "{outputs} = {op}({inputs}) of opset {} in body {}",
                node.opset, node.body
            );
            for (name, attribute) in &node.attributes {
                let text = match attribute {
                    Attribute::Int(x) => x.to_string(),
                    Attribute::Float(x) => float(x),
                    Attribute::Text(x) => quoted(x),
                    Attribute::Ints(xs) => format!("[{}]", list(xs, i64::to_string)),
                    Attribute::Floats(xs) => format!("[{}]", list(xs, float)),
                    Attribute::Texts(xs) => format!("[{}]", list(xs, quoted)),
                    Attribute::Tensor(id) => value(id),
                    Attribute::Body(body) => format!("body {body}"),
                    Attribute::Type {
                        dtype,
                        is_sequence: true,
                    } => format!("sequence of {dtype}"),
                    Attribute::Type { dtype, .. } => format!("tensor of {dtype}"),
                    Attribute::Other => "other".into(),
                };
                let _ = write!(line, ", {}={text}", quoted(name));
            }
            visit(&line, &node.name);
        }
        for slot in &self.slots {
            let dims = list(&slot.dims, usize::to_string);
            visit(
                &format!("%{} is a weight of {}[{dims}]", slot.value, slot.dtype),
                &self.names[slot.value],
            );
        }
        for body in &self.bodies {
            visit(
                &format!(
                    "a body takes ({}) and gives ({})",
                    list(&body.inputs, value),
                    list(&body.outputs, value)
                ),
                "",
            );
        }
    }

    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        self.outline(|line, _| {
            hash.update(line);
            hash.update("\n");
        });
        hash.finalize().into()
    }
}
