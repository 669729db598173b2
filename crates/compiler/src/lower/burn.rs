//! The operators that burn-onnx writes in Burn's own tensor API. Each node is tried on it first, alone, so that
//! what it refuses is refused by name.

use onnx_kiln_onnx::{Attribute, Dtype};

use super::site::require;
use super::{Outcome, Site, Table};
use crate::codegen;
use crate::ir::{BurnOp, Fact, Op, Value};

pub const TABLE: Table = &[
    ("LSTM GRU RNN", recurrent),
    ("GridSample", grid_sample),
    ("DeformConv", |s| with_ranks(s, &[4, 4, 4, 1, 4])),
    ("LRN", |s| with_ranks(s, &[4])),
    ("RandomNormal RandomUniform RandomNormalLike RandomUniformLike", random),
];

fn delegate<'g>(s: &Site<'_, 'g>, mut op: BurnOp, inputs: &[Value<'g>], outputs: usize) -> Outcome<'g> {
    while op.inputs.pop_if(|dims| dims.is_none()).is_some() {}
    let facts = codegen::probe(&op, outputs)?.into_iter().map(|rank| Fact::of_rank(Dtype::F32, Some(rank)));
    Ok(s.graph.add_nodes(
        Op::Burn(op),
        &inputs.iter().filter_map(|it| it.present()).collect::<Vec<_>>(),
        facts.collect(),
    ))
}

/// For an operator whose inputs are floats with these ranks. The runtime checks a rank that is not known here.
fn typed<'g>(s: &Site<'_, 'g>, inputs: &[Value<'g>], ranks: &[usize]) -> Result<BurnOp, String> {
    let dims = |(input, &rank): (&Value<'g>, &usize)| {
        let Some(input) = input.present() else { return Ok(None) };
        require(input.dtype() == Dtype::F32, &format!("the type {} is not supported", input.dtype()))?;
        // Inside a branch, a wrong rank is an error only if the branch is taken.
        let fits = input.rank().is_none_or(|own| own == rank);
        require(fits || s.graph.place.get().1 != 0, &format!("it takes a tensor of rank {rank} alone"))?;
        let known =
            |axis| input.dim(axis as i64).known().filter(|_| fits).map_or(0, |size| size.min(i32::MAX.into()) as usize);
        Ok(Some((0..rank).map(known).collect()))
    };
    let attributes = s.node.attributes.clone();
    require(
        attributes.iter().all(|(_, it)| !matches!(it, Attribute::Tensor(_) | Attribute::Body(_))),
        "it has an unknown attribute",
    )?;
    s.ignore(&attributes.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
    let inputs = inputs.iter().zip(ranks).map(dims).collect::<Result<_, String>>()?;
    Ok(BurnOp { op: s.node.op.clone(), opset: s.node.opset, attributes, inputs })
}

pub fn with_ranks<'g>(s: &Site<'_, 'g>, ranks: &[usize]) -> Outcome<'g> {
    s.input(0)?;
    let inputs: Vec<_> = (0..ranks.len()).map(|at| s.optional(at)).collect();
    delegate(s, typed(s, &inputs, ranks)?, &inputs, 1)
}

fn grid_sample<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // burn-onnx also writes the nearest and cubic modes, which Burn panics on when it runs on a GPU.
    s.choice("mode", &[("linear", ()), ("bilinear", ())])?;
    with_ranks(s, &[4, 4])
}

fn recurrent<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, weights, recurrence], is_lstm) = (s.floats()?, s.op() == "LSTM");
    // The lengths of sequences and the peepholes stay unseen, and so are refused.
    let mut inputs = vec![x, weights, recurrence, s.optional(3), s.graph.absent(), s.optional(5)];
    inputs.extend(is_lstm.then(|| s.optional(6)));
    let mut op = typed(s, &inputs, &[3, 3, 3, 2, 1, 3, 3])?;
    // The runtime checks the sizes that are known, where Burn would panic.
    for (input, weight) in [(0, weights), (5, recurrence), (6, recurrence)] {
        if let (Some(Some(dims)), Some(size)) = (op.inputs.get_mut(input), weight.dim(2).known()) {
            dims[2] = size as usize;
        }
    }
    delegate(s, op, &inputs, if is_lstm { 3 } else { 2 })
}

fn random<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.dtype("dtype")?.is_none_or(|dtype| matches!(dtype, Dtype::F32 | Dtype::F16)),
        "it gives float32 or float16 alone",
    )?;
    let shape = match s.ints("shape") {
        Some(shape) => s.graph.ints(shape),
        None => s.input(0)?.shape(),
    };
    let like = s.graph.scalar(Dtype::F32, 0.0).expand(shape);
    let flat = like.reshape(&[-1]);
    let mut op = typed(s, &[flat], &[1])?;
    op.op = format!("{}Like", op.op.trim_end_matches("Like"));
    op.attributes.retain(|(name, _)| name != "shape" && name != "dtype");
    Ok(vec![delegate(s, op, &[flat], 1)?[0].reshape_like(like)])
}
