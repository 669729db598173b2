//! Optionals. One that holds a value is that value, so a call is needed only where a run decides whether it is empty.

use onnx_kiln_onnx::{Attribute, Dtype};
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Presence};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator};

const INPUT: &[&str] = &["input"];

pub const TABLE: Table = &[
    operator("Optional", INPUT, optional).with_containers(INPUT),
    operator("OptionalHasElement", INPUT, has_element).with_containers(INPUT),
    operator("OptionalGetElement", INPUT, |site| {
        Ok(vec![site.input("input")?.held()])
    })
    .with_containers(INPUT),
];

/// What an empty optional would hold.
fn declared_fact(site: &Site<'_, '_>) -> Result<Fact, String> {
    let declared = site.attribute("type", |attribute| match *attribute {
        Attribute::Type { dtype, is_sequence } => Some((dtype, is_sequence)),
        _ => None,
    });
    let (dtype, is_sequence) = declared
        .ok_or("it needs an input, or the 'type' of a tensor or of a sequence of tensors")?;
    let tensor = Fact::new(dtype, None);
    if !dtype.is_wire() {
        Err(unsupported_type(dtype))
    } else if is_sequence {
        Ok(tensor.sequence_of(Dim::Known(0)))
    } else {
        Ok(tensor)
    }
}

fn optional<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    if let Some(input) = site.optional_input("input") {
        site.ignore(&["type"]);
        return Ok(vec![input]);
    }
    let fact = Fact {
        presence: Presence::Never,
        ..declared_fact(site)?
    };
    let data = site.graph.absent();
    Ok(vec![site.graph.call(
        call::Identity {},
        inputs::Identity { data },
        fact,
    )])
}

fn has_element<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let optional = site.input_or_absent("input");
    let answer = match optional.fact().presence {
        Presence::Always if !optional.is_absent() => Dim::ONE,
        Presence::Always | Presence::Never => Dim::Known(0),
        Presence::Sometimes => Dim::Unknown,
    };
    let fact = Fact::fixed(Dtype::BOOL, &[]).with_elements(Some(vec![answer]));
    Ok(vec![site.graph.call(
        call::OptionalHasElement {},
        inputs::OptionalHasElement { optional },
        fact.on_host(true),
    )])
}
