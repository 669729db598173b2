//! Operators that look for elements, and give their indices.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reducing, Reduction, call, inputs};

use super::UNKNOWN_RANK;
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("ArgMax", &["data"], |site| {
        position_of_max(site, site.input("data")?)
    }),
    operator("ArgMin", &["data"], |site| {
        position_of_max(site, reverse_order(site.input("data")?))
    }),
    operator("NonZero", &["X"], non_zero),
    operator("TopK", &["X", "K"], top_k),
    operator("Unique", &["X"], unique),
    operator(
        "NonMaxSuppression",
        &[
            "boxes",
            "scores",
            "max_output_boxes_per_class",
            "iou_threshold",
            "score_threshold",
        ],
        non_max_suppression,
    ),
];

/// The position of the first largest element along an axis.
pub fn arg_max(data: Value<'_>, axis: i64, keep_dims: bool) -> Value<'_> {
    let graph = data.graph;
    let how = Reducing {
        reduction: Reduction::ArgMax,
        keep_dims,
        none_if_empty: false,
    };
    let found = data.reduce_over(graph.ints(&[axis]), how);
    if found.dtype() != Dtype::F32 {
        return found;
    }
    let fact = Fact::new(Dtype::I64, found.dims());
    graph.call(
        call::DecodePositions {},
        inputs::DecodePositions { encoded: found },
        fact,
    )
}

/// Makes the smallest element the largest.
fn reverse_order(x: Value<'_>) -> Value<'_> {
    if x.dtype().is_float() {
        return -x;
    }
    // Unlike a negation, the complement cannot overflow. A uint64 keeps its bits.
    let (low, high) = x.dtype().range();
    x.graph.integers(x.dtype(), &[], &[(low + high) as i64]) - x
}

fn position_of_max<'g>(site: &Site<'_, 'g>, data: Value<'g>) -> Outcome<'g> {
    let axis = site.int("axis").unwrap_or(0);
    let keep_dims = site.flag("keepdims", true);
    if !site.flag("select_last_index", false) {
        return Ok(vec![arg_max(data, axis, keep_dims)]);
    }
    let list = |number| site.graph.ints(&[number]);
    let backwards = data.slice_by(list(-1), list(i64::MIN), list(axis), list(-1));
    let from_end = arg_max(backwards, axis, keep_dims);
    let size = site.input("data")?.size_of(axis).reshape(&[]);
    Ok(vec![size - from_end - 1.0])
}

fn non_zero<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("X")?;
    let rows = data
        .rank()
        .map_or(Dim::Unknown, |rank| Dim::Known(rank.max(1) as i64));
    let fact = Fact::new(Dtype::I64, Some(vec![rows, Dim::Unknown]));
    Ok(vec![site.graph.call(
        call::NonZero {},
        inputs::NonZero { data },
        fact,
    )])
}

fn top_k<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // Sorted results also satisfy a node that does not ask for them.
    site.ignore(&["sorted"]);
    let data = site.input("X")?;
    let axis = site.int("axis").unwrap_or(-1);
    let largest = site.flag("largest", true);
    let count = match site.int("k") {
        Some(count) => site.graph.ints(&[count]),
        None => site.input("K")?,
    };
    let size = count
        .elements()
        .and_then(|elements| elements.first().copied());
    let fact = Fact::new(
        Dtype::I64,
        data.with_dim(axis, size.unwrap_or(Dim::Unknown)),
    );
    let indices = site.graph.call(
        call::TopIndices { axis, largest },
        inputs::TopIndices { data, count },
        fact,
    );
    Ok(vec![data.gather_elements(indices, axis), indices])
}

fn unique<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut x = site.input("X")?;
    let mut axis = 0;
    match site.int("axis") {
        Some(stated) => axis = x.axis(stated).ok_or(UNKNOWN_RANK)? as i64,
        None => x = x.reshape(&[-1]),
    }
    let rank = x.rank().unwrap_or(1) as i64;
    let mut axis_first = vec![axis];
    axis_first.extend((0..rank).filter(|&other| other != axis));

    let sorted = site.flag("sorted", true);
    let data = x.transpose(&axis_first);
    let facts = vec![Fact::of_rank(Dtype::I64, Some(1)); 3];
    let results =
        site.graph
            .call_with_results(call::Unique { sorted }, inputs::Unique { data }, facts);
    let [indices, inverse_indices, counts] = results[..] else {
        unreachable!("a call has one result for each fact")
    };
    Ok(vec![
        x.gather(indices, axis),
        indices,
        inverse_indices,
        counts,
    ])
}

fn non_max_suppression<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs = inputs::NonMaxSuppression {
        boxes: site.input("boxes")?,
        scores: site.input("scores")?,
        max_output_boxes_per_class: site.input_or_absent("max_output_boxes_per_class"),
        iou_threshold: site.input_or_absent("iou_threshold"),
        score_threshold: site.input_or_absent("score_threshold"),
    };
    let center_point_box = site.flag("center_point_box", false);
    let fact = Fact::new(Dtype::I64, Some(vec![Dim::Unknown, Dim::Known(3)]));
    Ok(vec![site.graph.call(
        call::NonMaxSuppression { center_point_box },
        inputs,
        fact,
    )])
}
