//! Turns an ONNX graph into Rust code that runs it on Burn.
//!
//! `lower` rewrites each ONNX operator in a few primitives, inferring types and shapes as it goes. `passes` fuse
//! those. `codegen` hands the result to burn-onnx, whose hooks call the runtime's operators.

mod codegen;
mod error;
mod file;
mod ir;
mod lower;
mod outline;
mod passes;
mod report;

use std::collections::BTreeMap;
use std::path::Path;

use onnx_kiln_onnx as onnx;

pub use self::error::{Error, Problem};
pub use self::file::read_graph;
pub use self::lower::operators;
pub use self::outline::Outline;
pub use self::report::{Dim, Port, Report, Signature};

#[derive(Clone, Debug)]
pub struct Options {
    /// Sizes for symbolic dimensions of the inputs, by name.
    pub dims: BTreeMap<String, usize>,
    pub fuse: bool,
    /// Inner values of the main graph to give as outputs too, after the model's own. Other names are passed over.
    pub expose: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dims: BTreeMap::new(),
            fuse: true,
            expose: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Compiled {
    /// A Rust module that defines `pub static MODEL: onnx_kiln::Model`.
    pub source: String,
    /// Equal for exactly the files that the code runs.
    pub fingerprint: String,
    pub signature: Signature,
    pub report: Report,
    pub outline: Outline,
    /// What `Options::expose` may name, in the order of execution: the value, its node, and that node's operator.
    pub values: Vec<(String, String, String)>,
}

pub fn compile(path: &Path, options: &Options) -> Result<Compiled, Error> {
    compile_graph(&file::read(path)?, options)
}

pub fn compile_graph(model: &onnx::Graph, options: &Options) -> Result<Compiled, Error> {
    let graph = ir::Graph::new(model);
    let lowered = lower::lower(&graph, options)?;
    let findings = passes::run(&graph, options.fuse);
    let source = codegen::module(&graph, &lowered)?;
    let outline = Outline::new(model, &graph.pinned());
    let signature = Signature::new(&lowered.inputs, &lowered.outputs);
    Ok(Compiled {
        fingerprint: outline.fingerprint(),
        report: Report::new(&graph, signature.clone(), findings),
        values: lowered.values,
        source,
        signature,
        outline,
    })
}
