//! Has burn-onnx write one part of a function.
//!
//! The part goes to it as an ONNX graph. Our calls are nodes of a private domain, which a hook writes. burn-onnx
//! decides where a tensor is moved and where it is cloned.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use burn_onnx::ext::{
    ArgType, CodegenContext, CustomNode, CustomOp, DType, ProcessError, TensorType, arg_to_ident,
};
use burn_onnx::{LoadStrategy, ModelGen};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Attribute, Dtype, Port};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use super::frame::{Argument, Line};

const DOMAIN: &str = "kiln";

/// Writes each node from the line that its attribute numbers.
struct Hook {
    lines: Vec<Line>,
}

fn tokens(code: &str) -> TokenStream {
    code.parse().expect("the compiler writes valid tokens")
}

/// Replaces each identifier for which `replacement` has tokens, from left to right.
fn substitute(
    code: TokenStream,
    replacement: &mut dyn FnMut(&Ident) -> Option<TokenStream>,
) -> TokenStream {
    let each = |tree| match tree {
        TokenTree::Ident(name) => replacement(&name).unwrap_or_else(|| name.into_token_stream()),
        TokenTree::Group(group) => {
            Group::new(group.delimiter(), substitute(group.stream(), replacement))
                .into_token_stream()
        }
        other => other.into(),
    };
    code.into_iter().map(each).collect()
}

impl CustomOp for Hook {
    fn op_type(&self) -> &str {
        "Call"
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
        let Some(number) = node.attrs.get_i64("line") else {
            return Ok(TokenStream::new());
        };
        let Line {
            code,
            origin,
            arguments,
            results: places,
            ends_in_checkpoint,
        } = &self.lines[number as usize];
        let mut inputs = node.inputs.iter();
        let call = substitute(tokens(code), &mut |name| match name.to_string().as_str() {
            "cx" if *origin != usize::MAX => Some(tokens(&format!("cx.at({origin})"))),
            name => match &arguments[name.strip_prefix('_')?.parse::<usize>().ok()?] {
                Argument::Code(code) => Some(tokens(code)),
                Argument::Local(_) => inputs.next().map(|input| context.arg(input)),
            },
        });
        let results: Vec<_> = node.outputs.iter().map(arg_to_ident).collect();
        let stores = places
            .iter()
            .zip(&results)
            .filter_map(|((_, place), result)| {
                place.map(|place| quote! { cx.put(#place, #result); })
            });
        let binding = if results.len() == 1 {
            quote! { #(#results)* }
        } else {
            quote! { [#(#results),*] }
        };
        let first = &results[0];
        let checkpoint = ends_in_checkpoint.then(|| quote! { cx.checkpoint(&#first).await; });
        Ok(quote! { let #binding = #call; #checkpoint #(#stores)* })
    }
}

fn node(number: usize, line: &Line) -> Proto {
    let variable = |id: usize| format!("v{id}");
    let local = |argument: &Argument| {
        if let Argument::Local(id) = argument {
            Some(variable(*id))
        } else {
            None
        }
    };
    let inputs: Vec<String> = line.arguments.iter().filter_map(local).collect();
    let mut outputs: Vec<String> = line.results.iter().map(|&(id, _)| variable(id)).collect();
    if outputs.is_empty() {
        outputs.push(format!("done{number}"));
    }
    let attribute = write::attribute("line", &Attribute::Int(number as i64));
    write::node(
        &format!("{DOMAIN}.Call"),
        &inputs,
        &outputs,
        vec![attribute],
    )
}

/// The source that burn-onnx writes for these lines.
fn generate(lines: &[Line]) -> Result<syn::File, String> {
    let mut nodes: Vec<Proto> = lines
        .iter()
        .enumerate()
        .map(|(number, line)| node(number, line))
        .collect();
    // A graph needs an output, and burn-onnx would clone any real value that served as one.
    let end = Port {
        name: "end".into(),
        dtype: Dtype::F32,
        shape: Some(vec![onnx_kiln_onnx::Dim::Free("n".into())]),
    };
    nodes.push(write::node(
        &format!("{DOMAIN}.Call"),
        &[] as &[String],
        &[&end.name],
        Vec::new(),
    ));
    let model = write::model(
        write::graph(&nodes, &[], &[], &[end]),
        &[("", 17), (DOMAIN, 1)],
    );

    let failed = |cause: std::io::Error| format!("a temporary file could not be used: {cause}");
    let folder = tempfile::tempdir().map_err(failed)?;
    let path = folder.path().join("part.onnx");
    std::fs::write(&path, model).map_err(failed)?;
    quietly(|| {
        // Not `ModelGen::new`, which starts a logger that prints every step.
        let mut generator = ModelGen::default();
        generator
            .input(&path.to_string_lossy())
            .out_dir(&folder.path().to_string_lossy());
        generator
            .load_strategy(LoadStrategy::None)
            .simplify(false)
            .partition(false);
        generator
            .register_custom_op(Hook {
                lines: lines.to_vec(),
            })
            .run_from_cli();
    })?;
    let source = std::fs::read_to_string(path.with_extension("rs")).map_err(failed)?;
    syn::parse_file(&source).map_err(|cause| cause.to_string())
}

/// burn-onnx reports by panicking. Gives the message, and prints nothing.
fn quietly(work: impl FnOnce()) -> Result<(), String> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            _ = (!QUIET.get()).then(|| usual(info))
        }));
    });
    QUIET.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    QUIET.set(false);
    outcome.map_err(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        message
            .and_then(|message| message.lines().next())
            .unwrap_or("it gave no reason")
            .into()
    })
}

/// A method's statements, but for the last, which is its result.
fn method(file: &syn::File, name: &str) -> TokenStream {
    let blocks = file.items.iter().filter_map(|item| {
        if let syn::Item::Impl(block) = item {
            Some(&block.items)
        } else {
            None
        }
    });
    let statements = blocks.flatten().filter_map(|item| match item {
        syn::ImplItem::Fn(method) if method.sig.ident == name => method.block.stmts.split_last(),
        _ => None,
    });
    statements
        .flat_map(|(_, statements)| statements)
        .map(ToTokens::to_token_stream)
        .collect()
}

/// The body of a function that runs these lines.
pub fn statements(lines: &[Line]) -> Result<String, String> {
    Ok(method(&generate(lines)?, "forward").to_string())
}
