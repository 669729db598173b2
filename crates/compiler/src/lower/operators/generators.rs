//! Operators that make a pattern of elements from a shape or from bounds.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("ConstantOfShape", &["input"], constant_of_shape),
    operator("Range", &["start", "limit", "delta"], range),
    operator(
        "com.microsoft.Range",
        &["start", "limit", "delta"],
        microsoft_range,
    ),
    operator("com.microsoft.Trilu", &["input", "k"], trilu),
    operator("Trilu", &["input", "k"], trilu),
    operator("EyeLike", &["input"], eye_like),
];

fn constant_of_shape<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let value = match site.tensor("value") {
        Some(value) => value.reshape(&[]),
        None => site.graph.scalar(Dtype::F32, 0.0),
    };
    Ok(vec![value.expand(site.input("input")?)])
}

/// What is known of the one element of a scalar.
fn only_element(scalar: Value<'_>) -> Dim {
    match scalar.fact().elements.as_deref() {
        Some(&[only]) => only,
        _ => Dim::Unknown,
    }
}

fn range<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // Floats are counted in float64, which is no worse than any type that this attribute asks for.
    site.ignore(&["stash_type"]);
    count_by(site, site.input("delta")?)
}

/// Its step is optional.
fn microsoft_range<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let one = site.graph.scalar(site.input("start")?.dtype(), 1.0);
    count_by(site, site.optional_input("delta").unwrap_or(one))
}

fn count_by<'g>(site: &Site<'_, 'g>, delta: Value<'g>) -> Outcome<'g> {
    let start = site.input("start")?;
    let limit = site.input("limit")?;
    let counts_up = only_element(start) == Dim::Known(0) && only_element(delta) == Dim::ONE;
    let len = if counts_up {
        only_element(limit)
    } else {
        Dim::Unknown
    };
    let fact = Fact::new(start.dtype(), Some(vec![len])).on_host(true);
    Ok(vec![site.graph.call(
        call::Range {},
        inputs::Range {
            start,
            limit,
            delta,
        },
        fact,
    )])
}

/// True on a diagonal of `like`'s matrices, and on the sides of it that the call names. `shift` may be absent.
fn triangle<'g>(like: Value<'g>, shift: Value<'g>, sides: call::Triangle) -> Value<'g> {
    let fact = Fact::new(Dtype::BOOL, Some(vec![like.dim(-2), like.dim(-1)])).on_host(true);
    like.graph
        .call(sides, inputs::Triangle { like, shift }, fact)
}

/// True on that diagonal alone.
pub fn diagonal<'g>(like: Value<'g>, shift: Value<'g>) -> Value<'g> {
    triangle(
        like,
        shift,
        call::Triangle {
            below: false,
            above: false,
        },
    )
}

fn trilu<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let upper = site.flag("upper", true);
    let sides = call::Triangle {
        below: !upper,
        above: upper,
    };
    let is_kept = triangle(input, site.input_or_absent("k"), sides);
    Ok(vec![is_kept.select(input, 0.0)])
}

fn eye_like<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let shift = site.graph.ints(&[site.int("k").unwrap_or(0)]);
    let dtype = site.dtype("dtype")?.unwrap_or(input.dtype());
    Ok(vec![diagonal(input, shift).cast(dtype)])
}
