//! The Rust code of one instruction.

use onnx_kiln_plan::{Argument, Declaration, Effort};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::constant::constant;
use crate::parts::{Line, Operand};

fn call_is_awaited(line: &Line) -> bool {
    line.instruction.call.declaration().effort == Effort::Wait
}

pub fn awaits(line: &Line) -> bool {
    line.instruction.ends_in_checkpoint || line.instruction.is_offered || call_is_awaited(line)
}

fn argument(argument: &Argument) -> TokenStream {
    match argument {
        Argument::Absent => quote!(Value::absent()),
        Argument::Literal(literal) => {
            let literal = constant(literal);
            quote!(ops::literal(&#literal))
        }
        Argument::Clone(place) => quote!(cx.get(#place)),
        Argument::Move(place) => quote!(cx.take(#place)),
    }
}

/// The fields of the call's type in `inputs`.
fn named_inputs(declaration: &Declaration, values: &[TokenStream]) -> TokenStream {
    let (fixed, rest) = values.split_at(declaration.inputs.len());
    let names = declaration
        .inputs
        .iter()
        .map(|input| format_ident!("{}", input.name));
    let rest_field = declaration.rest.map(|input| {
        let name = format_ident!("{}", input.name);
        quote!(#name: vec![#(#rest),*])
    });
    quote!(#(#names: #fixed,)* #rest_field)
}

/// `variables` has an expression for each operand that is one, which moves or clones it. `results` names the bindings.
pub fn statement(line: &Line, variables: Vec<TokenStream>, results: &[Ident]) -> TokenStream {
    let instruction = &line.instruction;
    let mut variables = variables.into_iter();
    let value = |operand: &Operand| match operand {
        Operand::Variable(_) => variables.next().expect("burn-onnx gives each input"),
        Operand::Planned(planned) => argument(planned),
    };
    let values: Vec<TokenStream> = line.operands.iter().map(value).collect();

    let declaration = instruction.call.declaration();
    let name = format_ident!("{}", declaration.name);
    let settings = constant(&instruction.call);
    let fields = named_inputs(declaration, &values);
    let context = match instruction.node {
        Some(node) => quote!(cx.at(#node)),
        None => quote!(cx),
    };
    let inputs = quote!(inputs::#name { #fields });
    let call = if instruction.is_offered {
        quote!(onnx_kiln::offer!(call::#settings, #context, #inputs))
    } else {
        quote!(call::#settings.run(#context, #inputs))
    };
    let mut code = match results {
        _ if call_is_awaited(line) => quote!(let [#(#results),*] = ops::unpack(#call.await?);),
        [only] => quote!(let #only = #call?;),
        _ => quote!(let [#(#results),*] = ops::unpack(#call?);),
    };

    if instruction.ends_in_checkpoint {
        let first = &results[0];
        code.extend(quote!(cx.checkpoint(&#first).await;));
    }
    for (binding, result) in line.bindings.iter().zip(results) {
        code.extend(binding.place.map(|place| quote!(cx.put(#place, #result);)));
    }
    code
}
