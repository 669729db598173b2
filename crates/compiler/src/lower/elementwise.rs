//! Operators on single elements.

use onnx_kiln_onnx::Dtype;

use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{ALL, Dim, Fact, Operand, Value};

const UNARY: &str = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Relu Round Sigmoid Sign \
                     Sin Sinh Softplus Sqrt Tan Tanh";
const BINARY: &str = "Add Div Equal Less LessOrEqual Mul PRelu Sub";

/// The operator's name, for as long as the program lives.
fn named(s: &Site<'_, '_>, names: &'static str) -> &'static str {
    names
        .split(' ')
        .find(|name| *name == s.op())
        .expect("the table lists these names")
}

pub const TABLE: Table = &[
    (UNARY, |s| Ok(vec![s.input(0)?.unary(named(s, UNARY))])),
    (BINARY, |s| pair(s, |a, b| a.binary(named(s, BINARY), b))),
    ("Greater", |s| pair(s, |a, b| b.less(a))),
    ("GreaterOrEqual", |s| {
        pair(s, |a, b| b.binary("LessOrEqual", a))
    }),
    ("And", |s| pair(s, Value::min)),
    ("Or", |s| pair(s, Value::max)),
    ("Xor", |s| pair(s, |a, b| a.equal(b).is_zero())),
    ("Not", |s| one(s, Value::is_zero)),
    ("Where", |s| {
        s.inputs().map(|[test, a, b]| vec![test.select(a, b)])
    }),
    ("Pow", pow),
    ("Mod", modulo),
    ("Max Min Sum Mean", variadic),
    (
        "BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift",
        bitwise,
    ),
    ("Reciprocal", |s| one(s, |x| 1.0.beside(x) / x)),
    ("IsNaN", |s| one(s, |x| x.unary("IsNan"))),
    ("IsInf", is_infinite),
    ("Cast CastLike", cast),
    ("Clip", clip),
    ("Dropout", dropout),
    ("Gelu com.microsoft.Gelu", |s| Ok(vec![gelu(s)?])),
    ("com.microsoft.BiasGelu", |s| {
        pair(s, |x, bias| (x + bias).unary("Gelu"))
    }),
    ("com.microsoft.FastGelu", |s| {
        one(s, |x| {
            s.optional(1)
                .present()
                .map_or(x, |bias| x + bias)
                .unary("GeluTanh")
        })
    }),
    ("com.microsoft.QuickGelu", |s| {
        one(s, |x| swish(x, s.float("alpha", 1.702)))
    }),
    ("GeGLU", |s| Ok(vec![gelu(s)? * s.input(1)?])),
    ("SwiGLU", |s| {
        pair(s, |gate, x| swish(gate, s.float("alpha", 1.0)) * x)
    }),
    ("Log1p", |s| one(s, log_1p)),
    ("Expm1", |s| one(s, exp_m1)),
    ("Swish", |s| one(s, |x| swish(x, s.float("alpha", 1.0)))),
    ("LeakyRelu", |s| {
        one(s, |x| x.binary("PRelu", s.float("alpha", 0.01)))
    }),
    ("ThresholdedRelu", |s| {
        one(s, |x| thresholded_relu(x, s.float("alpha", 1.0)))
    }),
    ("Elu", |s| one(s, |x| elu(x, x, s.float("alpha", 1.0)))),
    ("Celu", |s| {
        one(s, |x| {
            elu(x, x / s.float("alpha", 1.0), s.float("alpha", 1.0))
        })
    }),
    ("Selu", |s| {
        one(s, |x| {
            elu(x, x, s.float("alpha", 1.673_263_2)) * s.float("gamma", 1.050_701)
        })
    }),
    ("HardSigmoid", |s| {
        one(s, |x| {
            hard_sigmoid(x, s.float("alpha", 0.2), s.float("beta", 0.5))
        })
    }),
    ("HardSwish", |s| {
        one(s, |x| x * hard_sigmoid(x, 1.0 / 6.0, 0.5))
    }),
    ("Softsign", |s| one(s, softsign)),
    ("Mish", |s| {
        one(s, |x| x * x.unary("Softplus").unary("Tanh"))
    }),
    ("Shrink", shrink),
];

fn one<'g>(s: &Site<'_, 'g>, formula: impl Fn(Value<'g>) -> Value<'g>) -> Outcome<'g> {
    Ok(vec![formula(s.input(0)?)])
}

fn pair<'g>(s: &Site<'_, 'g>, formula: impl Fn(Value<'g>, Value<'g>) -> Value<'g>) -> Outcome<'g> {
    let [a, b] = s.inputs()?;
    if a.dtype() != b.dtype() {
        return Err(format!(
            "its inputs have different types, {} and {}",
            a.dtype(),
            b.dtype()
        ));
    }
    Ok(vec![formula(a, b)])
}

fn gelu<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>, String> {
    Ok(s.input(0)?
        .unary(s.choice("approximate", &[("none", "Gelu"), ("tanh", "GeluTanh")])?))
}

/// Below this size, `1 + x` loses digits that a series keeps.
const NEAR_ZERO: f64 = 0.125;

/// The sum of `coefficient(n) · xⁿ`, with as many terms as float32 or float64 needs.
fn series(x: Value<'_>, terms: [u32; 2], coefficient: fn(u32) -> f64) -> Value<'_> {
    let last = terms[usize::from(x.dtype() == Dtype::F64)] - 1;
    (0..last).rev().fold(coefficient(last).beside(x), |sum, n| {
        sum * x + coefficient(n)
    })
}

pub fn log_1p(x: Value<'_>) -> Value<'_> {
    let ratio = x / (x + 2.0);
    let near = x / (x * 0.5 + 1.0) * series(ratio * ratio, [3, 7], |n| 1.0 / f64::from(2 * n + 1));
    x.unary("Abs")
        .less(NEAR_ZERO)
        .select(near, (x + 1.0).unary("Log"))
}

fn exp_m1(x: Value<'_>) -> Value<'_> {
    let near = x * series(x, [6, 11], |n| {
        1.0 / (1..=n + 1).map(f64::from).product::<f64>()
    });
    x.unary("Abs")
        .less(NEAR_ZERO)
        .select(near, x.unary("Exp") - 1.0)
}

pub fn swish(x: Value<'_>, alpha: f64) -> Value<'_> {
    x * (if alpha == 1.0 { x } else { x * alpha }).unary("Sigmoid")
}

pub fn hard_sigmoid(x: Value<'_>, alpha: f64, beta: f64) -> Value<'_> {
    (x * alpha + beta).clamp(0.0, 1.0)
}

pub fn softsign(x: Value<'_>) -> Value<'_> {
    x / (x.unary("Abs") + 1.0)
}

pub fn thresholded_relu(x: Value<'_>, alpha: f64) -> Value<'_> {
    x.greater(alpha).select(x, 0.0)
}

pub fn elu<'g>(x: Value<'g>, exponent: Value<'g>, alpha: f64) -> Value<'g> {
    x.less(0.0).select((exponent.unary("Exp") - 1.0) * alpha, x)
}

fn pow<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [base, exponent] = s.inputs()?;
    Ok(vec![base.binary(
        "Pow",
        if base.dtype().is_float() {
            exponent.cast(base.dtype())
        } else {
            exponent
        },
    )])
}

fn modulo<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    pair(s, |a, b| {
        let rest = a.binary("Fmod", b);
        if s.flag("fmod", false) {
            rest
        } else {
            (rest.unary("Sign") * b.unary("Sign"))
                .less(0.0)
                .select(rest + b, rest)
        }
    })
}

fn variadic<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (first, rest) = (s.input(0)?, s.rest(1)?);
    let op = if matches!(s.op(), "Sum" | "Mean") {
        "Add"
    } else {
        named(s, "Max Min")
    };
    let total = rest
        .iter()
        .fold(first, |total, &next| total.binary(op, next));
    Ok(vec![if s.op() == "Mean" {
        total / (rest.len() + 1) as f64
    } else {
        total
    }])
}

fn bitwise<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let a = s.input(0)?;
    require(!a.dtype().is_float(), "it takes integers")?;
    let formula = match s.op() {
        "BitwiseAnd" => "|a, b| a & b",
        "BitwiseOr" => "|a, b| a | b",
        "BitwiseXor" => "|a, b| a ^ b",
        "BitwiseNot" => "|a, _| !a",
        // A shift by a negative number, or past the width, shifts everything out.
        _ => s.choice(
            "direction",
            &[
                ("LEFT", "|a, b| a << (b as u128).min(64)"),
                ("RIGHT", "|a, b| a >> (b as u128).min(64)"),
            ],
        )?,
    };
    let b = if s.op() == "BitwiseNot" {
        a
    } else {
        s.input(1)?
    };
    let fact = Fact::new(
        a.dtype(),
        a.dims().zip(b.dims()).map(|(a, b)| Dim::broadcast(&a, &b)),
    );
    Ok(vec![s.graph.call(
        "bitwise",
        &[a, b],
        formula,
        ALL,
        fact.on_host(true),
    )])
}

fn is_infinite<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    // A comparison with NaN is never true.
    let target = |name, infinity: f64| {
        if s.flag(name, true) {
            infinity
        } else {
            f64::NAN
        }
    };
    Ok(vec![x.equal(target("detect_positive", f64::INFINITY)).max(
        x.equal(target("detect_negative", f64::NEG_INFINITY)),
    )])
}

fn cast<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // Both concern the 8-bit float types alone.
    s.ignore(&["saturate", "round_mode"]);
    let to = if s.op() == "Cast" {
        s.dtype("to")?.ok_or("it names no type")?
    } else {
        s.input(1)?.dtype()
    };
    Ok(vec![s.input(0)?.cast(to)])
}

fn clip<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    if s.node.opset < 11 {
        return Ok(vec![
            x.clamp(s.float("min", f32::MIN), s.float("max", f32::MAX)),
        ]);
    }
    let bound = |at| {
        s.optional(at).present().map(|it| {
            if it.rank() == Some(0) {
                it
            } else {
                it.reshape(&[])
            }
        })
    };
    let raised = bound(1).map_or(x, |low| x.max(low));
    Ok(vec![bound(2).map_or(raised, |high| raised.min(high))])
}

fn dropout<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["ratio", "seed", "is_test"]);
    let (x, _ratio) = (s.input(0)?, s.optional(1));
    require(
        s.optional(2)
            .present()
            .is_none_or(|training| training.ints() == Some(vec![0])),
        "training is not supported",
    )?;
    Ok(vec![
        x,
        s.graph
            .scalar(
                if s.node.opset < 10 {
                    x.dtype()
                } else {
                    Dtype::BOOL
                },
                1.0,
            )
            .expand(x.shape()),
    ])
}

fn shrink<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x], bias, limit) = (s.floats()?, s.float("bias", 0.0), s.float("lambd", 0.5));
    Ok(vec![
        x.less(-limit)
            .select(x + bias, x.greater(limit).select(x - bias, 0.0)),
    ])
}
