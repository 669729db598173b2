//! A model in canonical form.

use crate::Dtype;

/// A value's number.
pub type Id = usize;

/// Local functions are inlined, Identity and dead nodes are gone, and initializers and Constant nodes are all slots.
/// Nodes, values and slots are numbered in the order in which a walk from the outputs finishes them, so nothing here
/// but the names depends on how the file was written.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The first is the main graph. The others belong to If, Loop and Scan nodes.
    pub bodies: Vec<Body>,
    /// Of all bodies. A node comes after all that it reads.
    pub nodes: Vec<Node>,
    pub slots: Vec<Slot>,
    /// Each value's name in the file.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub dtype: Dtype,
    /// `None` when not even the rank is declared.
    pub shape: Option<Vec<Dim>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dim {
    Fixed(u64),
    /// The name may be empty.
    Free(String),
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    /// Prefixed with its domain, as in `com.microsoft.Attention`, unless that is ONNX's own.
    pub op: String,
    pub opset: i64,
    pub body: usize,
    /// `None` is an optional one left out.
    pub inputs: Vec<Option<Id>>,
    pub outputs: Vec<Id>,
    /// Sorted by name.
    pub attributes: Vec<(String, Attribute)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    /// A slot's value.
    Tensor(Id),
    Body(usize),
    /// That of a tensor, or of a sequence of them.
    Type {
        dtype: Dtype,
        is_sequence: bool,
    },
    /// Sparse tensors, other types, and lists of tensors or graphs.
    Other,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub value: Id,
    pub dtype: Dtype,
    pub dims: Vec<usize>,
    pub data: Data,
}

impl Slot {
    /// The reader has checked that this is within the limit.
    pub fn byte_len(&self) -> usize {
        if let (Dtype::STRING, Data::Bytes(packed)) = (self.dtype, &self.data) {
            return packed.len();
        }
        (self.dims.iter().map(|&size| size as u64).product::<u64>() * self.dtype.bits() as u64)
            .div_ceil(8) as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Little-endian, or as `strings` packs them.
    Bytes(Vec<u8>),
    /// The `Store` took it, under this number.
    Stored(usize),
    External {
        path: String,
        offset: u64,
    },
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    /// Every value that the node needs: its inputs, its tensor attributes, and its bodies' results.
    pub fn reads(&self, bodies: &[Body]) -> Vec<Id> {
        let mut reads: Vec<Id> = self.inputs.iter().flatten().copied().collect();
        for (_, attribute) in &self.attributes {
            match attribute {
                Attribute::Tensor(value) => reads.push(*value),
                Attribute::Body(body) => reads.extend(&bodies[*body].outputs),
                _ => {}
            }
        }
        reads
    }
}

impl Graph {
    /// The next file of external data that the graph still needs.
    pub fn missing_file(&self) -> Option<&str> {
        self.locations().next()
    }

    /// All such files, each once, in the order in which they will be needed.
    pub fn missing_files(&self) -> impl Iterator<Item = &str> {
        let mut seen = std::collections::BTreeSet::new();
        self.locations()
            .filter(move |location| seen.insert(*location))
    }

    fn locations(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().filter_map(|slot| match &slot.data {
            Data::External { path, .. } => Some(path.as_str()),
            _ => None,
        })
    }
}
