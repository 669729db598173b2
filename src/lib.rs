//! The runtime that every engine links: sessions, tensors, weight streaming, and the operators that generated code
//! calls.

pub mod backend;
#[cfg(target_family = "wasm")]
pub mod bindings;
mod context;
mod error;
mod layout;
pub mod memory;
mod model;
pub mod ops;
mod pause;
mod session;
mod value;

pub use context::{Context, NodeName, current_node};
pub use error::{Error, ErrorKind, Result};
pub use layout::Layout;
pub use model::{Model, Pending};
pub use pause::{Checkpoint, Pause, SLICE};
pub use session::{
    Computed, Elements, LoadOptions, Loader, Run, Session, Signature, Timing, input,
};
pub use value::Value;
