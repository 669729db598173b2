//! The runtime that every engine links: sessions, tensors, weight streaming, and the calls of a plan. With the
//! feature `any`, it also holds the compiler and an interpreter.

pub mod backend;
#[cfg(target_family = "wasm")]
pub mod bindings;
mod context;
mod error;
#[cfg(feature = "any")]
mod interpreter;
mod layout;
pub mod memory;
mod model;
pub mod ops;
mod pause;
mod session;
mod value;

pub use context::{Context, NodeName, current_node};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "any")]
pub use interpreter::GENERAL;
pub use layout::Layout;
pub use model::{Catalog, Function, General, Model, Pending};
pub use onnx_kiln_kernels::PerAxis;
pub use onnx_kiln_plan as plan;
pub use pause::{Checkpoint, Pause, SLICE};
pub use session::{
    Computed, Elements, LoadOptions, Loader, Run, Session, Signature, Timing, input,
};
pub use value::Value;
