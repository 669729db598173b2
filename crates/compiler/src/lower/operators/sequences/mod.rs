//! Sequences and optionals.
//!
//! Where the compiler knows which tensors a sequence holds, its operators pick among those. Nothing then uses the
//! sequence itself, so it is not in the plan, and facts and fusions see through it.

mod optional;
mod sequence;
mod split;

use onnx_kiln_onnx::Dtype;

use self::sequence::Sequence;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLES: &[Table] = &[TABLE, optional::TABLE];

const SEQUENCE: &[&str] = &["input_sequence"];
const WITH_POSITION: &[&str] = &["input_sequence", "position"];

const TABLE: Table = &[
    operator("SequenceEmpty", &[], empty),
    operator("SequenceConstruct", &["inputs"], construct),
    operator("SplitToSequence", &["input", "split"], split_to_sequence),
    operator("ConcatFromSequence", SEQUENCE, concat).with_containers(SEQUENCE),
    operator("SequenceLength", SEQUENCE, length).with_containers(SEQUENCE),
    operator("SequenceAt", WITH_POSITION, at).with_containers(SEQUENCE),
    operator("SequenceErase", WITH_POSITION, erase).with_containers(SEQUENCE),
    operator(
        "SequenceInsert",
        &["input_sequence", "tensor", "position"],
        insert,
    )
    .with_containers(SEQUENCE),
];

/// May be absent.
fn integer_input<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input_or_absent(name);
    if input.is_absent() || matches!(input.dtype(), Dtype::I32 | Dtype::I64) {
        Ok(input)
    } else {
        Err(format!("its input '{name}' is not int32 or int64"))
    }
}

fn empty<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let dtype = site.dtype("dtype")?.unwrap_or(Dtype::F32);
    Ok(vec![sequence::construct(site.graph, dtype, Vec::new())])
}

fn construct<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let dtype = site.input("inputs")?.dtype();
    let tensors = site.variadic_input("inputs")?;
    require(
        tensors.iter().all(|tensor| tensor.dtype() == dtype),
        "its inputs have different types",
    )?;
    Ok(vec![sequence::construct(site.graph, dtype, tensors)])
}

fn split_to_sequence<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let splitting = split::Splitting {
        data: site.input("input")?,
        split: integer_input(site, "split")?,
        axis: site.int("axis").unwrap_or(0),
        keep_dims: site.flag("keepdims", true),
    };
    Ok(vec![splitting.sequence()])
}

fn concat<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let axis = site.int("axis").ok_or("it has no 'axis'")?;
    let new_axis = site.flag("new_axis", false);
    Ok(vec![Sequence::input_of(site)?.concat(axis, new_axis)])
}

fn length<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    Ok(vec![Sequence::input_of(site)?.length()])
}

fn at<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let position = integer_input(site, "position")?;
    require(!position.is_absent(), "its input 'position' is missing")?;
    Ok(vec![Sequence::input_of(site)?.at(position)])
}

fn erase<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let position = integer_input(site, "position")?;
    Ok(vec![Sequence::input_of(site)?.erase(position)])
}

fn insert<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let sequence = Sequence::input_of(site)?;
    let tensor = site.input("tensor")?;
    let position = integer_input(site, "position")?;
    let (held, given) = (sequence.dtype(), tensor.dtype());
    if held != given {
        return Err(format!(
            "it puts a tensor of {given} into a sequence of {held}"
        ));
    }
    Ok(vec![sequence.insert(tensor, position)])
}
