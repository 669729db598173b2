//! The steps of a pipeline that scale, fill in, pick and join numeric features.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reduction, Unary};

use super::as_rows;
use super::attributes::{FLOATS, INTEGERS, List, long};
use crate::ir::{Dim, Operand, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("ai.onnx.ml.ArrayFeatureExtractor", &["X", "Y"], extract),
    operator("ai.onnx.ml.Binarizer", &["X"], binarize),
    operator("ai.onnx.ml.FeatureVectorizer", &["X"], vectorize),
    operator("ai.onnx.ml.Imputer", &["X"], impute).with_integer_weights(),
    operator("ai.onnx.ml.Normalizer", &["X"], normalize),
    operator("ai.onnx.ml.Scaler", &["X"], scale),
];

/// A list with one element for each feature of `x`, or one for all, in the type of `x`.
fn per_feature<'g>(list: List<'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    let value = list.value.cast(x.dtype());
    match (list.len, x.dim(-1).known()) {
        (1, _) => Ok(value.reshape(&[])),
        (_, Some(count)) => list.of_len(count as usize).map(|_| value),
        // Broadcasting would stretch a lone feature. This fails in the run instead.
        (_, None) => Ok(value.reshape_to(x.size_of(-1), true)),
    }
}

fn scale<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut x = site.input("X")?;
    if x.dtype() != Dtype::F64 {
        x = x.cast(Dtype::F32);
    }
    let offset = List::read(site, "offset", FLOATS)?;
    let scale = List::read(site, "scale", FLOATS)?;
    if offset.len > 0 {
        x = x - per_feature(offset, x)?;
    }
    if scale.len > 0 {
        x = x * per_feature(scale, x)?;
    }
    Ok(vec![x.cast(Dtype::F32)])
}

fn impute<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let floats = List::read(site, "imputed_value_floats", FLOATS)?;
    let integers = List::read(site, "imputed_value_int64s", INTEGERS)?;
    let replaced_float = site.number("replaced_value_float", 0.0);
    let replaced_integer = long(site, "replaced_value_int64").unwrap_or(0);
    let (is_missing, imputed) = match x.dtype().is_float() {
        true if replaced_float.is_nan() => (x.unary(Unary::IsNan), floats),
        true => (x.equal(replaced_float), floats),
        false => (
            x.equal(site.graph.integers(Dtype::I64, &[], &[replaced_integer])),
            integers,
        ),
    };
    Ok(vec![
        is_missing.select(per_feature(imputed.required()?, x)?, x),
    ])
}

fn binarize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let compared = if x.dtype().is_float() {
        x
    } else {
        x.cast(Dtype::F64)
    };
    let is_above = compared.greater(site.number("threshold", 0.0));
    Ok(vec![is_above.cast(x.dtype())])
}

/// Of each row, passing over NaN.
fn largest_number(x: Value<'_>) -> Value<'_> {
    let lowest = f64::NEG_INFINITY.beside(x);
    x.unary(Unary::IsNan)
        .select(lowest, x)
        .reduce(Reduction::Max, &[-1])
}

fn normalize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    type Norm = for<'g> fn(Value<'g>) -> Value<'g>;
    const NORMS: &[(&str, Norm)] = &[
        ("MAX", largest_number),
        ("L1", |x| x.abs().reduce(Reduction::Sum, &[-1])),
        ("L2", |x| (x * x).reduce(Reduction::Sum, &[-1]).sqrt()),
    ];
    let x = site.input("X")?.cast(Dtype::F32);
    let norm = site.choice("norm", NORMS)?(x);
    Ok(vec![norm.is_zero().select(x, x / norm)])
}

fn extract<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let indices = site.input("Y")?;
    require(!indices.dtype().is_float(), "its indices are not integers")?;
    Ok(vec![
        as_rows(site.input("X")?).gather(indices.reshape(&[-1]), -1),
    ])
}

/// Cuts each row to this width, or fills it up with zeros.
fn fit_width(rows: Value<'_>, width: i64) -> Value<'_> {
    if rows.dim(1) == Dim::Known(width) {
        return rows;
    }
    let graph = rows.graph;
    let shape = Value::concat(&[rows.size_of(0), graph.ints(&[width])], 0);
    let zeros = graph.scalar(Dtype::F32, 0.0).expand(shape);
    Value::concat(&[rows, zeros], 1).slice(1, 0, width)
}

fn vectorize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.input("X")?;
    let inputs = site.variadic_input("X")?;
    let widths = site.ints("inputdimensions").unwrap_or_default();
    require(
        widths.len() == inputs.len() && widths.iter().all(|&width| width >= 0),
        "its 'inputdimensions' does not give a size for each input",
    )?;
    let part =
        |(x, &width): (Value<'g>, &i64)| fit_width(as_rows(x.cast(Dtype::F32)).flatten(1), width);
    let parts: Vec<Value<'g>> = inputs.into_iter().zip(widths).map(part).collect();
    Ok(vec![Value::concat(&parts, 1)])
}
