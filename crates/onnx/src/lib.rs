//! Reads ONNX files as they stream in, and reduces a graph to a canonical form with a fingerprint.
//!
//! The compiler and the engines share this code, so they cannot disagree on whether a file fits a package.

mod axes;
mod canonical;
mod chunks;
mod decode;
mod dtype;
mod error;
mod external;
mod folder;
mod graph;
mod outline;
mod reader;
mod resolve;
pub mod strings;
mod weights;
mod wire;
pub mod write;

pub use axes::{Positions, resolve_axis};
pub use chunks::read_chunks;
pub use dtype::Dtype;
pub use error::{Fault, ReadError};
pub use external::ExternalReader;
pub use folder::external_path;
pub use graph::*;
pub use reader::{DropWeights, KeepAll, Reader, Store};

/// A `Store` leaves tensors of at most this size with the reader, so that both the compiler and an engine have their
/// values on the host.
pub const SMALL_BYTES: usize = 256;

/// Limits on a file, all far above real models.
pub mod limits {
    /// The most that one wasm allocation holds.
    pub const TENSOR_BYTES: u64 = (1 << 31) - 1;
    /// Protobuf's own limit. Larger models keep their weights in external data.
    pub const FILE_BYTES: u64 = 1 << 31;
    /// Everything but tensor data.
    pub const STRUCTURE_BYTES: u64 = 256 << 20;
    /// If, Loop and Scan bodies, and calls of local functions, inside one another.
    pub const NESTING: usize = 32;
    /// After local functions are inlined.
    pub const NODES: usize = 500_000;
    pub const RANK: usize = 32;
}
