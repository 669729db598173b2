//! The runtime that every engine links: sessions, tensors, weight streaming, and the operators that generated code
//! calls.

pub mod backend;
mod error;
mod layout;
pub mod memory;

pub use error::{Error, ErrorKind, Result};
pub use layout::Layout;
