//! Has burn-onnx write one part of a function.
//!
//! The part goes to it as an ONNX graph. Our calls are nodes of a private domain, which a hook writes, and burn-onnx
//! writes its own operators between them. It also decides where a tensor is moved and where it is cloned.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Once};

use burn_onnx::ext::{ArgType, CodegenContext, CustomNode, CustomOp, DType, ProcessError, TensorType, arg_to_ident};
use burn_onnx::{LoadStrategy, ModelGen};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Attribute, Dtype, Port};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use super::frame::{Argument, Line};
use crate::ir::{BurnOp, Op};

const DOMAIN: &str = "kiln";

/// What the hook writes for one node.
struct Statement {
    /// In it, `_0`, `_1`… are the arguments.
    code: String,
    origin: usize,
    /// `None` stands for the node's next input.
    arguments: Vec<Option<String>>,
    /// For each result, its place in the frame, if it has one.
    places: Vec<Option<usize>>,
    pauses: bool,
    /// The dimensions of the Burn tensor that it gives, with zero for unknown ones. `None` for the runtime's values.
    tensor: Option<Vec<usize>>,
}

struct Hook {
    statements: Vec<Statement>,
    /// The types of the inputs that each written node had.
    seen: Arc<Mutex<Vec<ArgType>>>,
}

fn tokens(code: &str) -> TokenStream {
    code.parse().expect("the compiler writes valid tokens")
}

/// Replaces each identifier for which `replacement` has tokens, from left to right.
fn substitute(code: TokenStream, replacement: &mut dyn FnMut(&Ident) -> Option<TokenStream>) -> TokenStream {
    let each = |tree| match tree {
        TokenTree::Ident(name) => replacement(&name).unwrap_or_else(|| name.into_token_stream()),
        TokenTree::Group(group) => {
            Group::new(group.delimiter(), substitute(group.stream(), replacement)).into_token_stream()
        }
        other => other.into(),
    };
    code.into_iter().map(each).collect()
}

impl Hook {
    fn statement(&self, node: &CustomNode) -> &Statement {
        &self.statements[node.attrs.get_i64("statement").unwrap_or_default() as usize]
    }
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
        let dims = self.statement(node).tensor.clone().unwrap_or(vec![0]);
        let static_shape = Some(dims.iter().map(|&size| (size > 0).then_some(size)).collect());
        Ok(vec![ArgType::Tensor(TensorType { dtype: DType::F32, rank: dims.len(), static_shape }); node.outputs.len()])
    }

    fn forward(&self, node: &CustomNode, context: &mut CodegenContext<'_, '_>) -> Result<TokenStream, ProcessError> {
        let Statement { code, origin, arguments, places, pauses, .. } = self.statement(node);
        self.seen
            .lock()
            .expect("nothing panics under this lock")
            .extend(node.inputs.iter().map(|input| input.ty.clone()));
        let mut inputs = node.inputs.iter();
        let call = substitute(tokens(code), &mut |name| match name.to_string().as_str() {
            "cx" if *origin != usize::MAX => Some(tokens(&format!("cx.at({origin})"))),
            name => match &arguments[name.strip_prefix('_')?.parse::<usize>().ok()?] {
                Some(code) => Some(tokens(code)),
                None => inputs.next().map(|input| context.arg(input)),
            },
        });
        let results: Vec<_> = node.outputs.iter().map(arg_to_ident).collect();
        let stores = places
            .iter()
            .zip(&results)
            .filter_map(|(place, result)| place.map(|place| quote! { cx.put(#place, #result); }));
        let binding = if results.len() == 1 {
            quote! { #(#results)* }
        } else {
            quote! { [#(#results),*] }
        };
        let pause = pauses.then(|| quote! { cx.pause().await?; });
        Ok(quote! { let #binding = #call; #(#stores)* #pause })
    }
}

/// A part as ONNX nodes.
#[derive(Default)]
struct Part {
    nodes: Vec<Proto>,
    statements: Vec<Statement>,
    opset: Option<i64>,
}

impl Part {
    fn call(&mut self, statement: Statement, inputs: &[String], outputs: &[String]) {
        let number = write::attribute("statement", &Attribute::Int(self.statements.len() as i64));
        let own = [format!("done{}", self.statements.len())];
        self.nodes.push(write::node(
            &format!("{DOMAIN}.Call"),
            inputs,
            if outputs.is_empty() { &own } else { outputs },
            vec![number],
        ));
        self.statements.push(statement);
    }

    fn line(&mut self, line: &Line) {
        let variable = |id: usize| format!("v{id}");
        let statement = |code: String, arguments: &[Argument]| {
            let local = |it: &Argument| if let Argument::Local(id) = it { Some(variable(*id)) } else { None };
            let inline = |it: &Argument| if let Argument::Code(code) = it { Some(code.clone()) } else { None };
            let (origin, inputs) = (line.origin, arguments.iter().filter_map(local).collect::<Vec<_>>());
            let arguments = arguments.iter().map(inline).collect();
            (Statement { code, origin, arguments, places: Vec::new(), pauses: line.pauses, tensor: None }, inputs)
        };
        let (outputs, places): (Vec<_>, Vec<_>) = line.results.iter().map(|&(id, place)| (variable(id), place)).unzip();
        let burn = match &line.op {
            Op::Call(call) => {
                let (statement, inputs) = statement(call.code.clone(), &line.arguments);
                return self.call(Statement { places, ..statement }, &inputs, &outputs);
            }
            Op::Burn(burn) => burn,
            other => unreachable!("the passes leave no {other:?}"),
        };

        let mut arguments = line.arguments.chunks(1);
        let mut tensor = |(at, dims): (usize, &Option<Vec<usize>>)| {
            let Some((dims, argument)) = dims.as_ref().and_then(|dims| Some((dims, arguments.next()?))) else {
                return String::new();
            };
            let (statement, inputs) = statement(format!("ops::to_burn(cx, _0, {dims:?})?"), argument);
            let name = format!("{}_input{at}", outputs[0]);
            self.call(Statement { tensor: Some(dims.clone()), ..statement }, &inputs, std::slice::from_ref(&name));
            name
        };
        let tensors: Vec<String> = burn.inputs.iter().enumerate().map(&mut tensor).collect();
        let results: Vec<String> = outputs.iter().map(|output| format!("{output}_tensor")).collect();
        let attributes = burn.attributes.iter().map(|(name, value)| write::attribute(name, value)).collect();
        self.nodes.push(write::node(&burn.op, &tensors, &results, attributes));
        self.opset = self.opset.max(Some(burn.opset));
        for ((result, output), place) in results.into_iter().zip(outputs).zip(places) {
            let (statement, _) = statement("ops::from_burn(cx, _0)?".into(), &[Argument::Local(0)]);
            self.call(Statement { places: vec![place], ..statement }, &[result], &[output]);
        }
    }

    /// The source that burn-onnx writes, and the types that the hook saw.
    fn generate(mut self) -> Result<(syn::File, Vec<ArgType>), String> {
        // A graph needs an output, and burn-onnx would clone any real value that served as one.
        let end = Statement {
            code: "()".into(),
            origin: 0,
            arguments: Vec::new(),
            places: Vec::new(),
            pauses: false,
            tensor: None,
        };
        self.call(end, &[], &["end".into()]);
        let output =
            Port { name: "end".into(), dtype: Dtype::F32, shape: Some(vec![onnx_kiln_onnx::Dim::Free("n".into())]) };
        let model = write::model(
            write::graph(&self.nodes, &[], &[], &[output]),
            &[("", self.opset.unwrap_or(17)), (DOMAIN, 1)],
        );

        let failed = |cause: std::io::Error| format!("a temporary file could not be used: {cause}");
        let folder = tempfile::tempdir().map_err(failed)?;
        let (path, seen) = (folder.path().join("part.onnx"), Arc::default());
        std::fs::write(&path, model).map_err(failed)?;
        quietly(|| {
            // Not `ModelGen::new`, which starts a logger that prints every step.
            let mut generator = ModelGen::default();
            generator.input(&path.to_string_lossy()).out_dir(&folder.path().to_string_lossy());
            generator.load_strategy(LoadStrategy::None).simplify(false).partition(false);
            generator.register_custom_op(Hook { statements: self.statements, seen: Arc::clone(&seen) }).run_from_cli();
        })
        .map_err(|message| message.replace(&format!("Failed to parse ONNX file '{}': ", path.display()), ""))?;
        let source = std::fs::read_to_string(path.with_extension("rs")).map_err(failed)?;
        let seen = seen.lock().expect("nothing panics under this lock").clone();
        Ok((syn::parse_file(&source).map_err(|cause| cause.to_string())?, seen))
    }
}

/// burn-onnx reports by panicking. Gives the message, and prints nothing.
fn quietly(work: impl FnOnce()) -> Result<(), String> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| _ = (!QUIET.get()).then(|| usual(info))));
    });
    QUIET.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    QUIET.set(false);
    outcome.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.and_then(|message| message.lines().next()).unwrap_or("it gave no reason").into()
    })
}

/// A method's statements, but for the last, which is its result.
fn method(file: &syn::File, name: &str) -> TokenStream {
    let blocks =
        file.items.iter().filter_map(|item| if let syn::Item::Impl(block) = item { Some(&block.items) } else { None });
    let statements = blocks.flatten().filter_map(|item| match item {
        syn::ImplItem::Fn(method) if method.sig.ident == name => method.block.stmts.split_last(),
        _ => None,
    });
    statements.flat_map(|(_, statements)| statements).map(ToTokens::to_token_stream).collect()
}

/// The body of a function that runs these lines.
pub fn statements(lines: &[Line]) -> Result<String, String> {
    let mut part = Part::default();
    lines.iter().for_each(|line| part.line(line));
    let uses_burn = part.opset.is_some();
    let (file, _) = part.generate()?;
    let forward = method(&file, "forward");
    if !uses_burn {
        return Ok(forward.to_string());
    }
    // The model's fields are the device and the settings of some layers. They hold no weights, so they become locals.
    let (imports, fields) = (file.items.iter().filter(|item| matches!(item, syn::Item::Use(_))), method(&file, "new"));
    let forward = forward.to_string().replace("self . device", "cx . device").replace("self . ", "");
    Ok(format!("{} {forward}", quote! { #(#imports)* let device = &cx.device; #fields }))
}

/// The ranks of a node's outputs, or why burn-onnx cannot write it for every engine.
pub fn probe(op: &BurnOp, outputs: usize) -> Result<Vec<usize>, String> {
    let arguments = op.inputs.iter().flatten().map(|_| Argument::Code("Value::absent()".into())).collect();
    let results = (0..outputs).map(|id| (id, None)).collect();
    let mut part = Part::default();
    part.line(&Line { op: Op::Burn(op.clone()), origin: 0, arguments, results, pauses: false });
    let (file, types) = part.generate().map_err(|reason| format!("burn-onnx refuses it: {}", reason.escape_debug()))?;
    let code = method(&file, "forward").to_string();
    if ["into_data", "to_data", "into_scalar", "I64"].iter().any(|word| code.contains(word)) {
        return Err("its Burn code needs a blocking read or int64, and WebGPU has neither".into());
    }
    let rank = |found: &ArgType| match found {
        ArgType::Tensor(tensor) if tensor.dtype == DType::F32 && tensor.rank > 0 => Ok(tensor.rank),
        _ => Err("its result is not a tensor of floats".into()),
    };
    types.iter().map(rank).collect()
}
