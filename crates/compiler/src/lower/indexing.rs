//! Operators that take or give indices.

use onnx_kiln_onnx::Dtype;

use super::shape::same_rank;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{ALL, Call, Dim, Fact, Op, Value};

pub const TABLE: Table = &[
    ("Gather", |s| {
        s.inputs()
            .map(|[x, indices]| vec![x.gather(indices, s.int("axis").unwrap_or(0))])
    }),
    ("GatherElements", |s| {
        s.inputs()
            .map(|[x, indices]| vec![x.gather_elements(indices, s.int("axis").unwrap_or(0))])
    }),
    ("GatherND", gather_nd),
    ("Scatter ScatterElements ScatterND", scatter),
    ("Compress", compress),
    ("NonZero", non_zero),
    ("OneHot", one_hot),
    ("TopK", top_k),
    ("Unique", unique),
    ("ReverseSequence", reverse_sequence),
    ("NonMaxSuppression", non_max_suppression),
];

fn gather_nd<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, indices] = s.inputs()?;
    let batch_axes =
        usize::try_from(s.int("batch_dims").unwrap_or(0)).map_err(|_| "batch_dims is negative")?;
    Ok(vec![gather_tuples(x, indices, batch_axes)])
}

pub fn gather_tuples<'g>(x: Value<'g>, indices: Value<'g>, batch_axes: usize) -> Value<'g> {
    let dims = x.dims().zip(indices.dims()).and_then(|(own, indices)| {
        let (depth, outer) = indices.split_last()?;
        Some([outer, own.get(batch_axes + depth.known()? as usize..)?].concat())
    });
    x.apply(
        "gather_nd",
        &[indices],
        &batch_axes.to_string(),
        x.moved(dims),
    )
}

fn scatter<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs @ [x, _, updates] = s.inputs()?;
    require(
        x.dtype() == updates.dtype(),
        "its data and updates have different types",
    )?;
    let ops = [
        ("none", None),
        ("add", Some("Add")),
        ("mul", Some("Mul")),
        ("max", Some("Max")),
        ("min", Some("Min")),
    ];
    let (combine, host) = match s.choice("reduction", &ops)? {
        Some(op) => (format!("Some(Binary::{op})"), ALL),
        None => ("None".into(), 1..2),
    };
    let (function, settings) = match s.op() {
        "ScatterND" => ("scatter_nd", combine),
        _ => (
            "scatter_elements",
            format!("{}, {combine}", s.int("axis").unwrap_or(0)),
        ),
    };
    let on_host = host == ALL || x.is_on_host() && updates.is_on_host();
    Ok(vec![s.graph.call(
        function,
        &inputs,
        &settings,
        host,
        x.like().on_host(on_host),
    )])
}

fn compress<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, condition], axis) = (s.inputs()?, s.int("axis"));
    let fact = if axis.is_some() {
        same_rank(x)
    } else {
        x.moved(Some(vec![Dim::Unknown]))
    };
    Ok(vec![x.apply(
        "compress",
        &[condition],
        &format!("{axis:?}"),
        fact,
    )])
}

fn non_zero<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    let rank = x
        .rank()
        .map_or(Dim::Unknown, |rank| Dim::Known(rank.max(1) as i64));
    Ok(vec![s.graph.call(
        "non_zero",
        &[x],
        "",
        ALL,
        Fact::new(Dtype::I64, Some(vec![rank, Dim::Unknown])),
    )])
}

/// True where the position along a new axis is the index.
pub fn marks<'g>(indices: Value<'g>, depth: Value<'g>, axis: i64) -> Value<'g> {
    let spread = indices.unsqueeze(&[axis]);
    spread.equal(depth.count_up().along(spread, axis))
}

fn one_hot<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [indices, depth, values] = s.inputs()?;
    let (indices, depth) = (
        indices.cast(Dtype::I64),
        depth.cast(Dtype::I64).reshape(&[]),
    );
    let hot = marks(
        indices.less(0.0).select(indices + depth, indices),
        depth,
        s.int("axis").unwrap_or(-1),
    );
    let [off, on] = [0.0, 1.0].map(|at| values.gather(s.graph.scalar(Dtype::I64, at), 0));
    Ok(vec![hot.select(on, off)])
}

fn top_k<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // Sorted results also satisfy a node that does not ask for them.
    s.ignore(&["sorted"]);
    let (x, axis) = (s.input(0)?, s.int("axis").unwrap_or(-1));
    let count = s
        .int("k")
        .map_or_else(|| s.input(1), |count| Ok(s.graph.ints(&[count])))?;
    let size = count
        .elements()
        .and_then(|it| it.first().copied())
        .unwrap_or(Dim::Unknown);
    let settings = format!("{axis}, {}", s.flag("largest", true));
    let indices = s.graph.call(
        "top_indices",
        &[x, count],
        &settings,
        ALL,
        Fact::new(Dtype::I64, x.with_dim(axis, size)),
    );
    Ok(vec![x.gather_elements(indices, axis), indices])
}

fn unique<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, axis) = match (s.input(0)?, s.int("axis")) {
        (x, None) => (x.reshape(&[-1]), 0),
        (x, Some(axis)) => (
            x,
            x.axis(axis).ok_or("its input's rank is not known")? as i64,
        ),
    };
    let order: Vec<i64> = [axis]
        .into_iter()
        .chain((0..x.rank().unwrap_or(1) as i64).filter(|&it| it != axis))
        .collect();
    let call = Call::of("unique", 1, &s.flag("sorted", true).to_string(), ALL);
    let facts = s.graph.add_nodes(
        Op::Call(call),
        &[x.transpose(&order)],
        vec![Fact::of_rank(Dtype::I64, Some(1)); 3],
    );
    Ok([vec![x.gather(facts[0], axis)], facts].concat())
}

fn reverse_sequence<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, lengths], batch, time) = (
        s.inputs()?,
        s.int("batch_axis").unwrap_or(1),
        s.int("time_axis").unwrap_or(0),
    );
    let (steps, lengths) = (
        x.size_of(time).count_up().along(x, time),
        lengths.cast(Dtype::I64).along(x, batch),
    );
    Ok(vec![
        x.gather_elements(
            steps
                .less(lengths)
                .select(lengths - steps - 1.0, steps)
                .expand(x.shape()),
            time,
        ),
    ])
}

fn non_max_suppression<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs = [
        s.input(0)?,
        s.input(1)?,
        s.optional(2),
        s.optional(3),
        s.optional(4),
    ];
    let fact = Fact::new(Dtype::I64, Some(vec![Dim::Unknown, Dim::Known(3)]));
    Ok(vec![s.graph.call(
        "non_max_suppression",
        &inputs,
        &s.flag("center_point_box", false).to_string(),
        ALL,
        fact,
    )])
}
