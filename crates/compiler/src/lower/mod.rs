//! Rewrites each ONNX operator in primitives. Whatever a lowering does not understand is refused, never ignored.
//!
//! The lowerings are in `operators`, and each sees its node as a `Site`. The other files walk the graph.

mod interface;
mod lowerer;
mod operators;
mod site;
mod slots;
mod table;

use onnx_kiln_onnx::Port;
use onnx_kiln_plan::{FixedDim, MAIN_BODY};

use self::lowerer::Lowerer;
use self::site::{Outcome, Site, require};
pub use self::table::operators;
use self::table::{Table, operator, with_bodies};
use crate::ir::{Body, Graph};
use crate::{Error, Options};

/// The model's interface, as the options changed it.
pub struct Lowered {
    pub inputs: Vec<Port>,
    /// The model's own, then the exposed ones.
    pub outputs: Vec<Port>,
    pub fixed_dims: Vec<FixedDim>,
    /// What `Options::expose` may name, in the order of execution.
    pub values: Vec<InnerValue>,
}

/// A value that a node of the main body computes in each run.
#[derive(Clone, Debug)]
pub struct InnerValue {
    pub name: String,
    /// The name of that node.
    pub node: String,
    pub op: String,
}

pub async fn lower<'g>(graph: &'g Graph<'g>, options: &Options) -> Result<Lowered, Error> {
    let model = graph.model;
    let mut inputs = model.inputs.clone();
    let fixed_dims = interface::fix_dims(&mut inputs, options);
    let input_facts = interface::input_facts(&inputs)?;
    if model.outputs.is_empty() {
        return Err(Error::new("The model has no outputs."));
    }

    let lowerer = Lowerer::new(graph);
    let input_values = lowerer.bind_inputs(MAIN_BODY, input_facts);
    for &node in lowerer.nodes_of(MAIN_BODY) {
        lowerer.lower_node(node, MAIN_BODY).await;
    }
    let problems = lowerer.take_problems();
    if !problems.is_empty() {
        return Err(Error::unsupported(problems));
    }

    interface::check_input_types(&inputs)?;
    let outputs = interface::Outputs::of(&lowerer, options)?;
    let main = Body {
        inputs: input_values,
        outputs: outputs.values,
    };
    graph.set_body(MAIN_BODY, &main);
    graph.pin_peeked();
    Ok(Lowered {
        inputs,
        outputs: outputs.ports,
        fixed_dims,
        values: interface::inner_values(&lowerer),
    })
}
