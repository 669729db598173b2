//! If, Loop and Scan.

use std::collections::HashSet;

use onnx_kiln_onnx::{self as onnx, Dtype};

use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Call, Dim, Fact, Graph, NONE, Op, Value, placeholders};

pub const TABLE: Table = &[("If", branch), ("Loop", repeat), ("Scan", scan)];

/// Lowers a body. `None` if a node inside is refused, which has been reported.
fn results<'g>(
    s: &Site<'_, 'g>,
    body: usize,
    inputs: Vec<Fact>,
    outputs: usize,
) -> Result<Option<Vec<Value<'g>>>, String> {
    let declared = &s.graph.model.bodies[body];
    require(
        (declared.inputs.len(), declared.outputs.len()) == (inputs.len(), outputs),
        "its body does not fit it",
    )?;
    Ok(s.lowerer.body(body, inputs))
}

fn call<'g>(
    s: &Site<'_, 'g>,
    code: String,
    bodies: Vec<usize>,
    inputs: &[Value<'g>],
    facts: Vec<Fact>,
) -> Vec<Value<'g>> {
    // The runtime gives an array, also of one value.
    let code = if facts.len() == 1 {
        format!("{{ let [only] = {code}.await?; only }}")
    } else {
        format!("{code}.await?")
    };
    s.graph.add_nodes(
        Op::Call(Call {
            bodies,
            ..Call::new(code, NONE)
        }),
        inputs,
        facts,
    )
}

fn branch<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (condition, then, otherwise) =
        (s.input(0)?, s.body("then_branch")?, s.body("else_branch")?);
    let count = s.node.outputs.len();
    if let Some(&[known]) = condition.ints().as_deref() {
        let taken = if known != 0 { then } else { otherwise };
        require(
            s.graph.model.bodies[taken].inputs.is_empty(),
            "its body does not fit it",
        )?;
        return Ok(s
            .lowerer
            .nodes(taken, s.graph.place.get().1)
            .unwrap_or_default());
    }
    let (Some(a), Some(b)) = (
        results(s, then, Vec::new(), count)?,
        results(s, otherwise, Vec::new(), count)?,
    ) else {
        return Ok(Vec::new());
    };
    require(
        a.iter().zip(&b).all(|(a, b)| a.dtype() == b.dtype()),
        "its branches give different types",
    )?;
    let facts = a
        .iter()
        .zip(&b)
        .map(|(a, b)| a.fact().either(&b.fact()))
        .collect();
    Ok(call(
        s,
        format!("ops::branch(cx, _0, &BODY_{then}, &BODY_{otherwise})"),
        vec![then, otherwise],
        &[condition],
        facts,
    ))
}

/// The runtime's `Collected` for each slice, and what is known of the stack of them.
fn collected(slices: &[Value<'_>], axes: &[i64], directions: &[i64]) -> (String, Vec<Fact>) {
    let each = slices.iter().enumerate().map(|(at, slice)| {
        let (axis, reverse) = (axes.get(at).copied().unwrap_or(0), directions.get(at).is_some_and(|&it| it != 0));
        let dims: Vec<i64> =
            slice.dims().iter().flatten().map(|dim| dim.known().unwrap_or(0).min(i32::MAX.into())).collect();
        let code = format!(
            "ops::Collected {{ axis: {axis}, reverse: {reverse}, dtype: Dtype({}), dims: &{dims:?} }},",
            slice.dtype().0
        );
        (code, Fact::of_rank(slice.dtype(), slice.rank().map(|rank| rank + 1)))
    });
    each.unzip()
}

/// A body's results, and what is known of its state.
type Iterated<'g> = (Vec<Value<'g>>, Vec<Fact>);

/// Lowers a body whose state may change its shape from one iteration to the next. The state's ranks are taken to
/// hold, and given up if the body changes them.
fn iterate<'g>(
    s: &Site<'_, 'g>,
    body: usize,
    [ahead, behind]: [Vec<Fact>; 2],
    state: &[Value<'g>],
) -> Result<Option<Iterated<'g>>, String> {
    // Loop's body gives its condition ahead of the state.
    let skipped = ahead.len() / 2;
    require(
        s.node.outputs.len() >= state.len(),
        "it has fewer outputs than states",
    )?;
    let mut assumed: Vec<Fact> = state
        .iter()
        .map(|value| Fact::of_rank(value.dtype(), value.rank()))
        .collect();
    loop {
        let inputs = [&ahead[..], &assumed, &behind].concat();
        let Some(mut results) = results(s, body, inputs, s.node.outputs.len() + skipped)? else {
            return Ok(None);
        };
        let results = results.split_off(skipped);
        require(
            results
                .iter()
                .zip(state)
                .all(|(a, b)| a.dtype() == b.dtype()),
            "its state changes its type",
        )?;
        let holds = |(fact, result): (&Fact, &Value<'_>)| {
            fact.dims
                .as_ref()
                .is_none_or(|dims| result.rank() == Some(dims.len()))
        };
        if assumed.iter().zip(&results).all(holds) {
            return Ok(Some((results, assumed)));
        }
        assumed.iter_mut().for_each(|fact| fact.dims = None);
    }
}

/// Whether a Loop's body gives the same condition in every iteration. The condition that it takes is always true, so
/// only the iteration's number, the state and what is not pure can make a difference.
fn is_steady(graph: &Graph<'_>, body: usize) -> bool {
    let onnx::Body {
        mut inputs,
        outputs,
    } = graph.bodies.borrow()[body].clone();
    inputs.remove(1);
    let (mut unseen, mut seen) = (vec![graph.value(outputs[0])], HashSet::new());
    while let Some(value) = unseen.pop() {
        if inputs.contains(&value.id) {
            return false;
        }
        let node = value
            .node_number()
            .filter(|&number| seen.insert(number))
            .map(|number| graph.node(number));
        match node.filter(|node| node.body == body) {
            Some(node) if !node.op.is_pure() => return false,
            Some(node) => unseen.extend(graph.values(&node.inputs)),
            None => {}
        }
    }
    true
}

fn repeat<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (body, state, condition) = (s.body("body")?, s.rest(2)?, s.optional(1));
    let ahead = vec![Fact::fixed(Dtype::I64, &[]), Fact::new(Dtype::BOOL, None)];
    let Some((results, facts)) = iterate(s, body, [ahead, Vec::new()], &state)? else {
        return Ok(Vec::new());
    };
    let (stacks, stacked) = collected(&results[state.len()..], &[], &[]);
    let inputs = [&[s.optional(0), condition], &state[..]].concat();
    let (arguments, is_steady) = (placeholders(0..inputs.len()), is_steady(s.graph, body));
    let code =
        format!("ops::repeat(cx, vec![{arguments}], &BODY_{body}, {is_steady}, &[{stacks}])");
    Ok(call(
        s,
        code,
        vec![body],
        &inputs,
        [facts, stacked].concat(),
    ))
}

fn scan<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(s.node.opset >= 9, "the form of opset 8 is not supported")?;
    let (body, inputs) = (s.body("body")?, s.rest(0)?);
    let states = inputs
        .len()
        .checked_sub(s.count("num_scan_inputs")? as usize)
        .ok_or("it has too few inputs")?;
    let list = |name| s.ints(name).unwrap_or_default();
    let (axes, directions) = (list("scan_input_axes"), list("scan_input_directions"));
    let scanned: Vec<(i64, bool)> = (0..inputs.len() - states)
        .map(|at| {
            (
                *axes.get(at).unwrap_or(&0),
                directions.get(at).is_some_and(|&it| it != 0),
            )
        })
        .collect();
    let slice = |(input, (axis, _)): (&Value<'_>, &(i64, bool))| {
        let without = |(dims, axis): (Vec<Dim>, usize)| [&dims[..axis], &dims[axis + 1..]].concat();
        Fact::new(
            input.dtype(),
            input.dims().zip(input.axis(*axis)).map(without),
        )
    };
    let slices = inputs[states..].iter().zip(&scanned).map(slice).collect();
    let Some((results, facts)) = iterate(s, body, [Vec::new(), slices], &inputs[..states])? else {
        return Ok(Vec::new());
    };
    let (stacks, stacked) = collected(
        &results[states..],
        list("scan_output_axes"),
        list("scan_output_directions"),
    );
    let code = format!(
        "ops::scan(cx, vec![{}], &BODY_{body}, &{scanned:?}, &[{stacks}])",
        placeholders(0..inputs.len())
    );
    Ok(call(
        s,
        code,
        vec![body],
        &inputs,
        [facts, stacked].concat(),
    ))
}
