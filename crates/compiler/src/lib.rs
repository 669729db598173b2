//! Turns an ONNX graph into a plan.
//!
//! `lower` rewrites each ONNX operator in a few primitives, inferring types and shapes as it goes. `passes` fuse those
//! and leave calls of the runtime, and `schedule` puts the calls in order.
//!
//! The general engines run this in a worker, so it keeps to a small stack, a 32-bit `usize`, and time that grows with
//! the graph and no faster.

mod error;
pub mod examples;
mod file;
mod ir;
mod lower;
mod outline;
mod passes;
mod pause;
mod report;
mod schedule;

use std::collections::BTreeMap;
use std::path::Path;

use onnx_kiln_onnx as onnx;
use onnx_kiln_plan::{Header, Plan};
use serde::{Deserialize, Serialize};

pub use self::error::{Error, Problem};
pub use self::file::{read, read_graph};
use self::lower::Lowered;
pub use self::lower::{InnerValue, operators};
pub use self::outline::Outline;
use self::passes::Findings;
pub use self::report::{Dim, Port, Report, Signature};

#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// A plan, with all that the commands say and store about it.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub plan: Plan,
    /// Of the graph, without the pinned constants. A compiled engine knows its files by it.
    pub graph_fingerprint: [u8; 32],
    /// Equal for exactly the files that the plan runs.
    pub fingerprint: String,
    pub signature: Signature,
    pub report: Report,
    pub outline: Outline,
    /// What `Options::expose` may name, in the order of execution.
    pub values: Vec<InnerValue>,
}

pub fn compile(path: &Path, options: &Options) -> Result<Compiled, Error> {
    compile_graph(&read(path)?, options)
}

pub fn compile_graph(model: &onnx::Graph, options: &Options) -> Result<Compiled, Error> {
    let (plan, lowered, findings) = pollster::block_on(translate(model, options))?;
    let outline = Outline::new(model, &plan.header.pinned);
    let signature = Signature::new(&lowered.inputs, &lowered.outputs);
    Ok(Compiled {
        graph_fingerprint: model.fingerprint(),
        fingerprint: outline.fingerprint(),
        report: Report::new(model, signature.clone(), findings),
        values: lowered.values,
        plan,
        signature,
        outline,
    })
}

/// The plan alone. Every few milliseconds the future is pending, though it waits for nothing, so that its owner can do
/// other work or drop it.
pub async fn plan(model: &onnx::Graph, options: &Options) -> Result<Plan, Error> {
    let (plan, ..) = translate(model, options).await?;
    Ok(plan)
}

/// What there is to say of a graph that compiles. Like `plan`, it is pending now and then.
pub async fn check(model: &onnx::Graph, options: &Options) -> Result<(Signature, Report), Error> {
    let (_, lowered, findings) = translate(model, options).await?;
    let signature = Signature::new(&lowered.inputs, &lowered.outputs);
    Ok((signature.clone(), Report::new(model, signature, findings)))
}

async fn translate(
    model: &onnx::Graph,
    options: &Options,
) -> Result<(Plan, Lowered, Findings), Error> {
    let graph = ir::Graph::new(model);
    let lowered = lower::lower(&graph, options).await?;
    let findings = passes::run(&graph, options.fuse).await;
    let schedule = schedule::schedule(&graph);

    let exposed = &lowered.outputs[model.outputs.len()..];
    let header = Header {
        pinned: graph.pinned().into(),
        fixed_dims: lowered.fixed_dims.clone().into(),
        exposed: exposed
            .iter()
            .map(|port| port.name.clone().into())
            .collect(),
        output_types: lowered.outputs.iter().map(|port| port.dtype).collect(),
        frame_len: schedule.frame_len,
        kept: schedule.kept.into(),
        bodies: schedule.interfaces.into(),
    };
    let plan = Plan {
        header,
        prepare: schedule.prepare,
        bodies: schedule.bodies,
    };
    Ok((plan, lowered, findings))
}
