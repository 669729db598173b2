//! The attributes that become slots: a Constant's value, and the lists in which classical models keep what they learned.

use crate::{Attribute, Data, Dtype, Slot, strings};

/// Whether a list under this name is a weight. As a slot, it stays out of the fingerprint and out of generated code.
pub fn is_learned(domain: &str, op: &str, attribute: &str) -> bool {
    match (domain, op) {
        ("ai.onnx.ml", _) => attribute != "inputdimensions",
        ("", "StringNormalizer" | "TfIdfVectorizer") => true,
        _ => false,
    }
}

/// Its `value` is not set yet.
pub fn from_attribute(attribute: &Attribute) -> Option<Slot> {
    let (dtype, dims, bytes) = match attribute {
        Attribute::Int(x) => (Dtype::I64, vec![], x.to_le_bytes().to_vec()),
        Attribute::Float(x) => (Dtype::F32, vec![], x.to_le_bytes().to_vec()),
        Attribute::Text(x) => (Dtype::STRING, vec![], strings::pack([x])),
        Attribute::Ints(xs) => {
            let bytes = xs.iter().flat_map(|x| x.to_le_bytes());
            (Dtype::I64, vec![xs.len()], bytes.collect())
        }
        Attribute::Floats(xs) => {
            let bytes = xs.iter().flat_map(|x| x.to_le_bytes());
            (Dtype::F32, vec![xs.len()], bytes.collect())
        }
        Attribute::Texts(xs) => (Dtype::STRING, vec![xs.len()], strings::pack(xs)),
        Attribute::Tensor(_) | Attribute::Body(_) | Attribute::Type { .. } | Attribute::Other => {
            return None;
        }
    };
    Some(Slot {
        value: 0,
        dtype,
        dims,
        data: Data::Bytes(bytes),
    })
}
