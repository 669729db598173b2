//! The plan: what the compiler makes of a graph, as plain data.
//!
//! Code generation writes a plan out as Rust, and the interpreter walks it. Whatever both the compiler and the runtime
//! must know is declared here, once.

mod calls;
mod declare;
mod error_kind;
mod exact;
pub mod offers;
pub mod placement;
mod plan;
pub mod program;
mod settings;

pub use onnx_kiln_onnx::Dtype;

pub use self::calls::{classical::*, quantized::*, signal::*, vision::*};
pub use self::declare::{
    Call, Declaration, Effort, Input, NamedInputs, Residence, TypedCall, call, inputs,
};
pub use self::error_kind::ErrorKind;
pub use self::exact::{ExactOp, ExactProgram, ExactStep, Lanes};
pub use self::plan::*;
pub use self::program::{Binary, Step, Unary};
pub use self::settings::*;

/// Borrowed from the program's data in a compiled engine, and on the heap in the general one.
pub type List<T> = std::borrow::Cow<'static, [T]>;
