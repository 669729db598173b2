//! The two forms of a plan that an engine runs: compiled code, and what the general engine makes of a graph at load.

use std::pin::Pin;
use std::rc::Rc;

use onnx_kiln_onnx::{Data, Graph};
use onnx_kiln_plan::{Header, Pinned};

use crate::{Context, Pause, Result};

pub type Pending<'a, T = ()> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

/// A plan that can be run. Its functions take and give values through the context's frame.
pub(crate) trait Code {
    fn header(&self) -> &Header;
    fn is_compiled(&self) -> bool;
    fn prepare<'a>(&'a self, cx: &'a Context<'a>) -> Pending<'a>;
    fn body<'a>(&'a self, number: usize, cx: &'a Context<'a>) -> Pending<'a>;
}

pub type Function = for<'a> fn(&'a Context<'a>) -> Pending<'a>;

/// A plan as generated code defines it.
pub struct Model {
    /// Of the graph that it was made from.
    pub fingerprint: [u8; 32],
    pub header: Header,
    pub prepare: Function,
    pub bodies: &'static [Function],
}

impl Model {
    /// The first slot that is known to hold other values than the code was built for.
    pub(crate) fn changed_constant(&self, graph: &Graph) -> Option<usize> {
        let is_changed = |Pinned { slot, bytes }: &&Pinned| match &graph.slots[*slot].data {
            Data::Bytes(found) => **found != **bytes,
            Data::Stored(_) => true,
            Data::External { .. } => false,
        };
        self.header
            .pinned
            .iter()
            .find(is_changed)
            .map(|pinned| pinned.slot)
    }

    /// Whether a file that is still to come holds one of its constants.
    pub(crate) fn awaits_constant(&self, graph: &Graph) -> bool {
        let is_external =
            |pinned: &Pinned| matches!(graph.slots[pinned.slot].data, Data::External { .. });
        self.header.pinned.iter().any(is_external)
    }
}

impl Code for &'static Model {
    fn header(&self) -> &Header {
        &self.header
    }

    fn is_compiled(&self) -> bool {
        true
    }

    fn prepare<'a>(&'a self, cx: &'a Context<'a>) -> Pending<'a> {
        (self.prepare)(cx)
    }

    fn body<'a>(&'a self, number: usize, cx: &'a Context<'a>) -> Pending<'a> {
        self.bodies[number](cx)
    }
}

/// Plans any graph. It is a pointer, so that an engine which does not name `GENERAL` links no compiler.
#[derive(Clone, Copy)]
pub struct General {
    pub(crate) plan: for<'a> fn(&'a Graph, bool, Pause<'a>) -> Pending<'a, Rc<dyn Code>>,
    pub(crate) fuse: bool,
}

impl General {
    /// As `--no-fuse`.
    pub const fn without_fusion(self) -> Self {
        Self {
            fuse: false,
            ..self
        }
    }
}

/// The graphs that an engine runs.
#[derive(Clone, Copy)]
pub struct Catalog {
    pub compiled: &'static [&'static Model],
    /// For all others.
    pub general: Option<General>,
}
