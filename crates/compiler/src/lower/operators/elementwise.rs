//! Arithmetic, comparisons and casts of single elements.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Unary, call, inputs};

use crate::ir::{Operand, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Abs", &["X"], |site| unary(site, Unary::Abs)),
    operator("Acos", &["input"], |site| unary(site, Unary::Acos)),
    operator("Acosh", &["input"], |site| unary(site, Unary::Acosh)),
    operator("Asin", &["input"], |site| unary(site, Unary::Asin)),
    operator("Asinh", &["input"], |site| unary(site, Unary::Asinh)),
    operator("Atan", &["input"], |site| unary(site, Unary::Atan)),
    operator("Atanh", &["input"], |site| unary(site, Unary::Atanh)),
    operator("Ceil", &["X"], |site| unary(site, Unary::Ceil)),
    operator("Cos", &["input"], |site| unary(site, Unary::Cos)),
    operator("Cosh", &["input"], |site| unary(site, Unary::Cosh)),
    operator("Erf", &["input"], |site| unary(site, Unary::Erf)),
    operator("Exp", &["input"], |site| unary(site, Unary::Exp)),
    operator("Expm1", &["X"], |site| of_one(site, exp_m1)),
    operator("Floor", &["X"], |site| unary(site, Unary::Floor)),
    operator("IsInf", &["X"], is_infinite),
    operator("IsNaN", &["X"], |site| unary(site, Unary::IsNan)),
    operator("Log", &["input"], |site| unary(site, Unary::Log)),
    operator("Log1p", &["X"], |site| of_one(site, log_1p)),
    operator("Neg", &["X"], |site| unary(site, Unary::Neg)),
    operator("Reciprocal", &["X"], |site| of_one(site, reciprocal)),
    operator("Round", &["X"], |site| unary(site, Unary::Round)),
    operator("Sign", &["input"], |site| unary(site, Unary::Sign)),
    operator("Sin", &["input"], |site| unary(site, Unary::Sin)),
    operator("Sinh", &["input"], |site| unary(site, Unary::Sinh)),
    operator("Sqrt", &["X"], |site| unary(site, Unary::Sqrt)),
    operator("Tan", &["input"], |site| unary(site, Unary::Tan)),
    operator("Tanh", &["input"], |site| unary(site, Unary::Tanh)),
    operator("Add", &["A", "B"], |site| binary(site, Binary::Add)),
    operator("Sub", &["A", "B"], |site| binary(site, Binary::Sub)),
    operator("Mul", &["A", "B"], |site| binary(site, Binary::Mul)),
    operator("Div", &["A", "B"], |site| binary(site, Binary::Div)),
    operator("Mod", &["A", "B"], modulo),
    operator("Pow", &["X", "Y"], pow),
    operator("Max", &["data_0"], |site| variadic(site, Binary::Max)),
    operator("Min", &["data_0"], |site| variadic(site, Binary::Min)),
    operator("Sum", &["data_0"], |site| variadic(site, Binary::Add)),
    operator("Mean", &["data_0"], mean),
    operator("Equal", &["A", "B"], |site| of_two(site, Value::equal_any)),
    operator("Less", &["A", "B"], |site| binary(site, Binary::Less)),
    operator("LessOrEqual", &["A", "B"], |site| {
        binary(site, Binary::LessOrEqual)
    }),
    operator("Greater", &["A", "B"], |site| of_two(site, Value::greater)),
    operator("GreaterOrEqual", &["A", "B"], |site| {
        of_two(site, |a, b| b.less_or_equal(a))
    }),
    operator("And", &["A", "B"], |site| binary(site, Binary::Min)),
    operator("Or", &["A", "B"], |site| binary(site, Binary::Max)),
    operator("Xor", &["A", "B"], |site| {
        of_two(site, |a, b| a.equal(b).is_zero())
    }),
    operator("Not", &["X"], |site| of_one(site, Value::is_zero)),
    operator("Where", &["condition", "X", "Y"], select),
    operator("Clip", &["input", "min", "max"], clip),
    operator("Cast", &["input"], cast),
    operator("CastLike", &["input", "target_type"], cast_like),
    operator("Dropout", &["data", "ratio", "training_mode"], dropout),
];

pub fn of_one<'g>(site: &Site<'_, 'g>, formula: impl Fn(Value<'g>) -> Value<'g>) -> Outcome<'g> {
    Ok(vec![formula(site.operand()?)])
}

pub fn of_two<'g>(
    site: &Site<'_, 'g>,
    formula: impl Fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Outcome<'g> {
    let [a, b] = operands_of_one_type(site)?;
    Ok(vec![formula(a, b)])
}

fn operands_of_one_type<'g>(site: &Site<'_, 'g>) -> Result<[Value<'g>; 2], String> {
    let [a, b] = site.operands()?;
    if a.dtype() != b.dtype() {
        return Err(format!(
            "its inputs have different types, {} and {}",
            a.dtype(),
            b.dtype()
        ));
    }
    Ok([a, b])
}

pub fn unary<'g>(site: &Site<'_, 'g>, op: Unary) -> Outcome<'g> {
    of_one(site, |x| x.unary(op))
}

pub fn binary<'g>(site: &Site<'_, 'g>, op: Binary) -> Outcome<'g> {
    of_two(site, |a, b| a.binary(op, b))
}

pub fn reciprocal(x: Value<'_>) -> Value<'_> {
    1.0.beside(x) / x
}

/// `x + bias`, for operators whose bias is optional.
pub fn with_bias<'g>(x: Value<'g>, bias: Option<Value<'g>>) -> Value<'g> {
    bias.map_or(x, |bias| x + bias)
}

/// Below this size, `1 + x` loses digits that a series keeps.
const NEAR_ZERO: f64 = 0.125;

/// The sum of `coefficient(n) · xⁿ` over the first few `n`.
fn series(x: Value<'_>, terms: u32, coefficient: fn(u32) -> f64) -> Value<'_> {
    let mut sum = coefficient(terms - 1).beside(x);
    for n in (0..terms - 1).rev() {
        sum = sum * x + coefficient(n);
    }
    sum
}

pub fn log_1p(x: Value<'_>) -> Value<'_> {
    let terms = if x.dtype() == Dtype::F64 { 7 } else { 3 };
    let ratio = x / (x + 2.0);
    let sum = series(ratio * ratio, terms, |n| 1.0 / f64::from(2 * n + 1));
    let near_zero = x / (x * 0.5 + 1.0) * sum;
    x.abs().less(NEAR_ZERO).select(near_zero, (x + 1.0).log())
}

fn exp_m1(x: Value<'_>) -> Value<'_> {
    let terms = if x.dtype() == Dtype::F64 { 11 } else { 6 };
    let near_zero = x * series(x, terms, |n| 1.0 / factorial(n + 1));
    x.abs().less(NEAR_ZERO).select(near_zero, x.exp() - 1.0)
}

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

fn is_infinite<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    // A comparison with NaN is never true.
    let target = |name, infinity| {
        if site.flag(name, true) {
            infinity
        } else {
            f64::NAN
        }
    };
    let is_positive = x.equal(target("detect_positive", f64::INFINITY));
    let is_negative = x.equal(target("detect_negative", f64::NEG_INFINITY));
    Ok(vec![is_positive.max(is_negative)])
}

fn modulo<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let [dividend, divisor] = operands_of_one_type(site)?;
    let remainder = dividend.binary(Binary::Fmod, divisor);
    if site.flag("fmod", false) {
        return Ok(vec![remainder]);
    }
    // The result has the sign of the divisor.
    let signs = remainder.unary(Unary::Sign) * divisor.unary(Unary::Sign);
    Ok(vec![signs.less(0.0).select(remainder + divisor, remainder)])
}

fn pow<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let base = site.input("X")?;
    let mut exponent = site.input("Y")?;
    if base.dtype().is_float() {
        exponent = exponent.cast(base.dtype());
    }
    Ok(vec![base.pow(exponent)])
}

fn combine_inputs<'g>(site: &Site<'_, 'g>, op: Binary) -> Result<Value<'g>, String> {
    let first = site.input("data_0")?;
    let others = site.variadic_input("data_0")?.into_iter().skip(1);
    Ok(others.fold(first, |total, next| total.binary(op, next)))
}

fn variadic<'g>(site: &Site<'_, 'g>, op: Binary) -> Outcome<'g> {
    Ok(vec![combine_inputs(site, op)?])
}

fn mean<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let sum = combine_inputs(site, Binary::Add)?;
    let count = site.variadic_input("data_0")?.len();
    Ok(vec![sum / count as f64])
}

fn select<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let condition = site.input("condition")?;
    Ok(vec![condition.select(site.input("X")?, site.input("Y")?)])
}

fn clip<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut x = site.input("input")?;
    if site.opset() < 11 {
        let min = site.number("min", f32::MIN);
        let max = site.number("max", f32::MAX);
        return Ok(vec![x.clamp(min, max)]);
    }
    let as_scalar = |bound: Value<'g>| {
        if bound.rank() == Some(0) {
            bound
        } else {
            bound.reshape(&[])
        }
    };
    if let Some(min) = site.optional_input("min") {
        x = x.max(as_scalar(min));
    }
    if let Some(max) = site.optional_input("max") {
        x = x.min(as_scalar(max));
    }
    Ok(vec![x])
}

/// These concern the 8-bit float types alone.
const FLOAT8_ATTRIBUTES: &[&str] = &["saturate", "round_mode"];

fn cast<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    cast_to(site, site.any_dtype("to")?.ok_or("it names no type")?)
}

fn cast_like<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let to = site.input("target_type")?.onnx_dtype();
    if to.is_narrow_integer() {
        return Err(unsupported_type(to));
    }
    cast_to(site, to)
}

fn cast_to<'g>(site: &Site<'_, 'g>, to: Dtype) -> Outcome<'g> {
    site.ignore(FLOAT8_ATTRIBUTES);
    let input = site.input("input")?;
    if input.dtype() == to && input.onnx_dtype().is_narrow_integer() {
        // The elements stay as they are, but `onnx_dtype` must see that their type has changed.
        let fact = input.like().on_host(true);
        return Ok(vec![site.graph.call(
            call::Cast { to },
            inputs::Cast { data: input },
            fact,
        )]);
    }
    Ok(vec![input.cast_any(to)])
}

fn dropout<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["ratio", "seed", "is_test"]);
    site.ignore_input("ratio");
    let data = site.input("data")?;
    if let Some(training_mode) = site.optional_input("training_mode") {
        require(
            training_mode.ints() == Some(vec![0]),
            "training is not supported",
        )?;
    }
    let mask_dtype = if site.opset() < 10 {
        data.dtype()
    } else {
        Dtype::BOOL
    };
    let mask = site.graph.scalar(mask_dtype, 1.0).expand(data.shape());
    Ok(vec![data, mask])
}
