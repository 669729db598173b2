//! Has burn-onnx write one part of a function.
//!
//! The part goes to it as an ONNX graph. Our calls are nodes of a private domain, which a hook writes. burn-onnx
//! decides where a tensor is moved and where it is cloned.

use std::fs;

use anyhow::{Context, Result};
use burn_onnx::ext::{
    ArgType, CodegenContext, CustomNode, CustomOp, DType, ProcessError, TensorType, arg_to_ident,
};
use burn_onnx::{LoadStrategy, ModelGen};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Attribute, Dim, Dtype, Port};
use proc_macro2::TokenStream;

use crate::parts::{Line, Operand};
use crate::statement::statement;

const DOMAIN: &str = "kiln";
const OP_TYPE: &str = "Call";
/// The attribute that gives a node's position in the part.
const LINE: &str = "line";

struct Hook {
    lines: Vec<Line>,
}

impl CustomOp for Hook {
    fn op_type(&self) -> &str {
        OP_TYPE
    }

    fn domain(&self) -> &str {
        DOMAIN
    }

    fn infer_output_types(&self, node: &CustomNode) -> Result<Vec<ArgType>, ProcessError> {
        // burn-onnx only moves and clones the runtime's values, so any tensor type will do for them.
        let any = TensorType {
            dtype: DType::F32,
            rank: 1,
            static_shape: Some(vec![None]),
        };
        Ok(vec![ArgType::Tensor(any); node.outputs.len()])
    }

    fn forward(
        &self,
        node: &CustomNode,
        context: &mut CodegenContext<'_, '_>,
    ) -> Result<TokenStream, ProcessError> {
        // The node that ends the graph has no line.
        let Some(position) = node.attrs.get_i64(LINE) else {
            return Ok(TokenStream::new());
        };
        let variables = node.inputs.iter().map(|input| context.arg(input)).collect();
        let results: Vec<_> = node.outputs.iter().map(arg_to_ident).collect();
        Ok(statement(
            &self.lines[position as usize],
            variables,
            &results,
        ))
    }
}

fn node(inputs: &[String], outputs: &[String], attributes: Vec<Proto>) -> Proto {
    write::node(&format!("{DOMAIN}.{OP_TYPE}"), inputs, outputs, attributes)
}

fn node_of_line((position, line): (usize, &Line)) -> Proto {
    let variable_name = |operand: &Operand| match operand {
        Operand::Variable(variable) => Some(variable.name()),
        Operand::Planned(_) => None,
    };
    let inputs: Vec<String> = line.operands.iter().filter_map(variable_name).collect();
    let outputs: Vec<String> = line
        .bindings
        .iter()
        .map(|binding| binding.variable.name())
        .collect();
    node(
        &inputs,
        &outputs,
        vec![write::attribute(LINE, &Attribute::Int(position as i64))],
    )
}

fn onnx_file(lines: &[Line]) -> Vec<u8> {
    let mut nodes: Vec<Proto> = lines.iter().enumerate().map(node_of_line).collect();
    // A graph needs an output, and burn-onnx would clone any real value that served as one.
    let end = Port {
        name: "end".into(),
        dtype: Dtype::F32,
        shape: Some(vec![Dim::Free("n".into())]),
    };
    nodes.push(node(&[], std::slice::from_ref(&end.name), Vec::new()));
    let graph = write::graph(&nodes, &[], &[], &[end]);
    write::model(graph, &[("", 17), (DOMAIN, 1)]).0
}

/// The module that burn-onnx writes for these lines.
fn generate(lines: Vec<Line>) -> Result<syn::File> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("part.onnx");
    fs::write(&path, onnx_file(&lines))?;
    // Not `ModelGen::new`, which starts a logger that prints every step.
    ModelGen::default()
        .input(&path.to_string_lossy())
        .out_dir(&folder.path().to_string_lossy())
        .load_strategy(LoadStrategy::None)
        .simplify(false)
        .partition(false)
        .register_custom_op(Hook { lines })
        .run_from_cli();
    let source = fs::read_to_string(path.with_extension("rs"))?;
    Ok(syn::parse_file(&source)?)
}

fn forward_method(module: syn::File) -> Option<syn::ImplItemFn> {
    let members = module.items.into_iter().flat_map(|item| match item {
        syn::Item::Impl(block) => block.items,
        _ => Vec::new(),
    });
    members.into_iter().find_map(|member| match member {
        syn::ImplItem::Fn(method) if method.sig.ident == "forward" => Some(method),
        _ => None,
    })
}

/// The body of a function that runs these lines.
pub fn statements(lines: Vec<Line>) -> Result<Vec<syn::Stmt>> {
    let forward = forward_method(generate(lines)?).context("it wrote no `forward`")?;
    let mut statements = forward.block.stmts;
    // It returns the graph's output.
    statements.pop();
    Ok(statements)
}
