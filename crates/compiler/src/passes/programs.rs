//! Turns element-wise primitives into programs. A chain of them becomes one, which is one pass over memory.

use onnx_kiln_onnx::Dtype;

use crate::ir::{ALL, Call, Dim, Graph, Op, Program, Step, Value, placeholders, program_code};

/// The kernels' own limit, which a test below ties this to.
const MAX_STEPS: usize = 48;
/// With the output, this stays within the eight storage buffers that any WebGPU device binds.
const MAX_TENSORS: usize = 6;

/// The inputs of an element-wise primitive, and whether a device can compute it.
fn elementwise(value: Value<'_>) -> Option<(Vec<Value<'_>>, bool)> {
    let (op, inputs) = value.producer()?;
    let may_wrap = match op {
        Op::Unary("Retype") | Op::Binary("Min" | "Max") | Op::Select => false,
        Op::Unary(_) | Op::Binary(_) => matches!(value.dtype(), Dtype::U8 | Dtype::I8),
        _ => return None,
    };
    let on_device = !may_wrap
        && inputs
            .iter()
            .chain([&value])
            .all(|it| it.dtype().fits_device());
    Some((inputs, on_device))
}

/// Whether the runtime passes it as a number rather than as a tensor.
pub(super) fn is_number(value: Value<'_>) -> bool {
    value.is_on_host() && value.fact().len() == Some(1) && value.rank() <= Some(1)
}

/// Computes the first of `members` from whatever is not among them.
fn program<'g>(members: &[Value<'g>]) -> Program<'g> {
    Program::new(members[0], &|value| members.contains(&value))
}

fn fits(program: &Program<'_>) -> bool {
    program.steps.len() <= MAX_STEPS
        && program
            .operands
            .iter()
            .filter(|it| !is_number(**it))
            .count()
            <= MAX_TENSORS
}

/// Whether `part` is known to be broadcast in `whole`. Computing it there would repeat the work.
fn is_repeated(part: Value<'_>, whole: Value<'_>) -> bool {
    let Some(own) = part.dims() else { return false };
    let at = |dims: &[Dim], from_end: usize| {
        dims.iter().rev().nth(from_end).copied().unwrap_or(Dim::ONE)
    };
    match whole.dims() {
        Some(dims) => {
            (0..dims.len()).any(|axis| at(&own, axis) == Dim::ONE && at(&dims, axis) != Dim::ONE)
        }
        None => part.fact().len() == Some(1),
    }
}

/// `root`, and the primitives that nothing but it depends on.
fn chain(root: Value<'_>) -> Vec<Value<'_>> {
    let mut members = vec![root];
    loop {
        let used: Vec<Value<'_>> = members
            .iter()
            .filter_map(|member| elementwise(*member))
            .flat_map(|it| it.0)
            .collect();
        let joins = |next: &&Value<'_>| {
            !members.contains(next)
                && members.len() < MAX_STEPS
                && elementwise(**next).is_some_and(|(_, on_device)| on_device)
                && next.is_nearby()
                && next.uses() == used.iter().filter(|it| it == next).count()
                && next.is_constant() == root.is_constant()
                && !is_repeated(**next, root)
                && fits(&program(&[&members[..], &[**next]].concat()))
        };
        match used.iter().find(joins) {
            Some(next) => members.push(*next),
            None => return members,
        }
    }
}

/// Returns how many chains were fused.
pub fn build<'g>(graph: &'g Graph<'g>, fuse: bool) -> usize {
    let mut chains = 0;
    graph.sweep(graph.order().into_iter().rev().collect(), |root| {
        let (inputs, on_device) = elementwise(root)?;
        let members = if fuse && on_device { chain(root) } else { vec![root] };
        chains += usize::from(members.len() > 1 && !root.is_constant());
        let Program { steps, operands, .. } = program(&members);
        if on_device {
            return Some(graph.add_node(Op::Map(steps), &operands, root.fact()));
        }
        let is_whole =
            |step: &Step| !matches!(step, Step::Unary(op, _) if !matches!(*op, "Abs" | "Neg" | "Relu" | "Sign"));
        let number =
            if steps.iter().all(is_whole) && inputs.iter().all(|it| !it.dtype().is_float()) { "i128" } else { "f64" };
        let (values, program, dtype) = (placeholders(0..operands.len()), program_code(&steps), root.dtype().0);
        let code = format!("ops::exact_map::<{number}>(cx, vec![{values}], {program}, Dtype({dtype}))?");
        Some(graph.add_node(Op::Call(Call::new(code, ALL)), &operands, root.fact().on_host(true)))
    });
    chains
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_program_is_the_longest_that_kernels_run() {
        assert_eq!(super::MAX_STEPS, onnx_kiln_kernels::program::MAX_STEPS);
    }
}
