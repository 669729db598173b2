//! What the compiler leaves in an engine for each model.

use std::pin::Pin;

use onnx_kiln_onnx::{Data, Dtype, Graph};

use crate::{Context, Result};

pub type Pending<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// Generated functions exchange values through a frame. It starts with the graph's slots, then its inputs, then its
/// outputs.
pub struct Model {
    pub fingerprint: [u8; 32],
    /// The slots whose values are part of the code, with those values.
    pub pinned: &'static [(usize, &'static [u8])],
    /// What `--dim` fixed: an input's position, an axis and its size.
    pub fixed_dims: &'static [(usize, usize, u64)],
    /// The names of inner values that follow the file's own outputs.
    pub exposed: &'static [&'static str],
    /// As inferred, since a file need not declare them.
    pub output_types: &'static [Dtype],
    pub frame_len: usize,
    /// The positions in the frame that `forward` needs after `prepare`.
    pub kept: &'static [u32],
    /// Folds and packs the weights.
    pub prepare: for<'a> fn(&'a Context<'a>) -> Pending<'a>,
    pub forward: for<'a> fn(&'a Context<'a>) -> Pending<'a>,
}

impl Model {
    /// The first slot that holds other values than the code was built for.
    pub(crate) fn changed_constant(&self, graph: &Graph) -> Option<usize> {
        let same = |slot: usize, bytes: &[u8]| matches!(&graph.slots[slot].data, Data::Bytes(found) if found == bytes);
        self.pinned
            .iter()
            .find(|(slot, bytes)| !same(*slot, bytes))
            .map(|(slot, _)| *slot)
    }
}
