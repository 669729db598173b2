//! Functions, and the frame through which they pass values.

use std::borrow::Cow;

use serde::Serialize;

use crate::{Call, Dtype, List};

/// A position in the frame. The frame starts with the graph's slots, in their order.
pub type Place = usize;

/// The number of the graph's own body. The others belong to If, Loop and Scan.
pub const MAIN_BODY: usize = 0;

#[derive(Clone, Debug)]
pub struct Plan {
    pub header: Header,
    /// Folds and packs the weights. It runs once, at load.
    pub prepare: Function,
    /// Numbered as the graph's. A body that never runs is empty.
    pub bodies: Vec<Function>,
}

/// All of a plan but its instructions.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Header {
    /// The slots whose values are part of the plan.
    pub pinned: List<Pinned>,
    pub fixed_dims: List<FixedDim>,
    /// The names of inner values that follow the file's own outputs.
    pub exposed: List<Cow<'static, str>>,
    /// As inferred, since a file need not declare them.
    pub output_types: List<Dtype>,
    pub frame_len: usize,
    /// The places that runs need after `prepare`.
    pub kept: List<Place>,
    pub bodies: List<Interface>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pinned {
    pub slot: usize,
    pub bytes: List<u8>,
}

/// A free dimension that `--dim` fixed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FixedDim {
    pub input: usize,
    pub axis: usize,
    pub size: u64,
}

/// Where a body's caller puts its inputs, and finds its outputs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Interface {
    pub inputs: List<Place>,
    pub outputs: List<Place>,
}

pub type Function = Vec<Instruction>;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub call: Call,
    /// The ONNX node that messages and profiles name for it, by number.
    pub node: Option<usize>,
    pub arguments: Vec<Argument>,
    /// `None` for a result that nothing uses.
    pub results: Vec<Option<Place>>,
    /// Whether a run may pause after it.
    pub ends_in_checkpoint: bool,
    /// Whether a GPU may make the call itself, as `offers` describes.
    pub is_offered: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Absent,
    Literal(Literal),
    Clone(Place),
    /// The value's last use, which leaves its place empty. A kernel may then compute in its buffer.
    Move(Place),
}

/// A small constant that is part of the plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Literal {
    pub dtype: Dtype,
    pub dims: List<usize>,
    /// Little-endian.
    pub bytes: List<u8>,
}
