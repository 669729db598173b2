//! Operators that combine the elements along some axes.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Reducing, Reduction, call, inputs};

use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

const INPUTS: &[&str] = &["data", "axes"];

pub const TABLE: Table = &[
    operator("ReduceSum", INPUTS, |site| reduce(site, Reduction::Sum)),
    operator("ReduceMean", INPUTS, |site| reduce(site, Reduction::Mean)),
    operator("ReduceMax", INPUTS, |site| reduce(site, Reduction::Max)),
    operator("ReduceMin", INPUTS, |site| reduce(site, Reduction::Min)),
    operator("ReduceProd", INPUTS, |site| {
        reduce(site, Reduction::Product)
    }),
    operator("ReduceL1", INPUTS, |site| {
        reduce_by(site, |axes, x| axes.sum(x.abs()))
    }),
    operator("ReduceL2", INPUTS, |site| reduce_by(site, euclidean_norm)),
    operator("ReduceSumSquare", INPUTS, |site| {
        reduce_by(site, |axes, x| axes.sum(x * x))
    }),
    operator("ReduceLogSum", INPUTS, |site| {
        reduce_by(site, |axes, x| axes.sum(x).log())
    }),
    operator("ReduceLogSumExp", INPUTS, |site| {
        reduce_by(site, log_sum_exp)
    }),
    operator("CumSum", &["x", "axis"], |site| cumulate(site, Binary::Add)),
    operator("CumProd", &["x", "axis"], |site| {
        cumulate(site, Binary::Mul)
    }),
    operator("LogCumSumExp", &["X"], log_cum_sum_exp),
];

/// The axes that a reduction combines, and what becomes of them.
#[derive(Clone, Copy)]
pub struct Axes<'g> {
    /// May be absent.
    list: Value<'g>,
    keep_dims: bool,
    none_if_empty: bool,
}

impl<'g> Axes<'g> {
    fn of(site: &Site<'_, 'g>) -> Self {
        Self {
            list: site.ints_or_input("axes"),
            keep_dims: site.flag("keepdims", true),
            none_if_empty: site.flag("noop_with_empty_axes", false),
        }
    }

    /// Those from `first` on, which stay with one element.
    pub fn starting_at(x: Value<'g>, first: i64) -> Self {
        let list = match (x.axis(first), x.rank()) {
            (Some(first), Some(rank)) => {
                let axes: Vec<i64> = (first as i64..rank as i64).collect();
                x.graph.ints(&axes)
            }
            _ => x.shape().size().count_up().slice(0, first, i64::MAX),
        };
        Self {
            list,
            keep_dims: true,
            none_if_empty: false,
        }
    }

    /// Those behind the batch and the channels, which stay with one element. There may be none.
    pub fn spatial(x: Value<'g>) -> Self {
        Self {
            none_if_empty: true,
            ..Self::starting_at(x, 2)
        }
    }

    pub fn reduce(self, x: Value<'g>, reduction: Reduction) -> Value<'g> {
        let Self {
            list,
            keep_dims,
            none_if_empty,
        } = self;
        x.reduce_over(
            list,
            Reducing {
                reduction,
                keep_dims,
                none_if_empty,
            },
        )
    }

    pub fn sum(self, x: Value<'g>) -> Value<'g> {
        self.reduce(x, Reduction::Sum)
    }

    pub fn mean(self, x: Value<'g>) -> Value<'g> {
        self.reduce(x, Reduction::Mean)
    }
}

/// The axis goes.
pub fn sum_along(x: Value<'_>, axis: i64) -> Value<'_> {
    let list = x.graph.ints(&[axis]);
    Axes {
        list,
        keep_dims: false,
        none_if_empty: false,
    }
    .sum(x)
}

fn reduce<'g>(site: &Site<'_, 'g>, reduction: Reduction) -> Outcome<'g> {
    let data = site.input("data")?;
    Ok(vec![Axes::of(site).reduce(data, reduction)])
}

fn reduce_by<'g>(
    site: &Site<'_, 'g>,
    formula: fn(Axes<'g>, Value<'g>) -> Value<'g>,
) -> Outcome<'g> {
    let data = site.input("data")?;
    Ok(vec![formula(Axes::of(site), data)])
}

/// For formulas whose steps would wrap around or be cut off in an integer type.
fn as_float(x: Value<'_>) -> Value<'_> {
    if x.dtype().is_float() {
        x
    } else {
        x.cast(Dtype::F64)
    }
}

fn euclidean_norm<'g>(axes: Axes<'g>, data: Value<'g>) -> Value<'g> {
    let x = as_float(data);
    axes.sum(x * x).sqrt().cast(data.dtype())
}

fn log_sum_exp<'g>(axes: Axes<'g>, data: Value<'g>) -> Value<'g> {
    let dtype = data.dtype();
    let x = as_float(data);
    // The shift keeps the exponentials finite. It must be finite itself.
    let bound = if dtype == Dtype::F64 {
        f64::MAX
    } else {
        f32::MAX.into()
    };
    let kept_axes = Axes {
        keep_dims: true,
        ..axes
    };
    let shift = kept_axes.reduce(x, Reduction::Max).clamp(-bound, bound);
    let sums = axes.sum((x - shift).exp());
    (sums.log() + shift.reshape_like(sums)).cast(dtype)
}

fn cumulate<'g>(site: &Site<'_, 'g>, op: Binary) -> Outcome<'g> {
    let data = site.input("x")?;
    let axis = site.input("axis")?;
    let call = call::Cumulate {
        op,
        exclusive: site.flag("exclusive", false),
        reverse: site.flag("reverse", false),
    };
    let fact = data.like().on_host(true);
    Ok(vec![site.graph.call(
        call,
        inputs::Cumulate { data, axis },
        fact,
    )])
}

fn log_cum_sum_exp<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("X")?;
    require(data.dtype().is_float(), "it takes floats alone")?;
    let axis = site.int("axis").unwrap_or(0);
    let fact = data.like().on_host(true);
    Ok(vec![site.graph.call(
        call::LogCumSumExp { axis },
        inputs::LogCumSumExp { data },
        fact,
    )])
}
