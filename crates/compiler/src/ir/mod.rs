//! The graph that passes work on: primitives with what is known of their results, in no order until one is asked for.

mod arithmetic;
mod bounds;
mod constants;
mod containers;
mod exact_program;
mod fact;
mod factors;
mod graph;
mod linear_algebra;
mod movement;
mod op;
mod program;
mod quantization;
mod rewrite;
mod shapes;
mod value;

pub use self::arithmetic::Operand;
pub use self::bounds::within;
pub use self::exact_program::ExactProgram;
pub use self::fact::{Dim, Fact, Form, Presence};
pub use self::factors::{Factors, Quantizer};
pub use self::graph::{Body, Cursor, Graph, Node, NodeId, Source, ValueId};
pub use self::op::{BlockFormat, EXACT_DEPTH, Op, Product, ProductShape, Weights};
pub use self::program::Program;
pub use self::quantization::{Granularity, IntegerProduct, Quantization};
pub use self::value::Value;
