//! Activation functions.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Unary};

use super::elementwise::{binary, of_one, of_two, unary, with_bias};
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("Relu", &["X"], |site| unary(site, Unary::Relu)),
    operator("PRelu", &["X", "slope"], |site| binary(site, Binary::PRelu)),
    operator("LeakyRelu", &["X"], |site| {
        let alpha = site.number("alpha", 0.01);
        of_one(site, |x| x.binary(Binary::PRelu, alpha))
    }),
    operator("ThresholdedRelu", &["X"], |site| {
        let alpha = site.number("alpha", 1.0);
        of_one(site, |x| thresholded_relu(x, alpha))
    }),
    operator("Elu", &["X"], |site| {
        let alpha = site.number("alpha", 1.0);
        of_one(site, |x| elu(x, alpha))
    }),
    operator("Celu", &["X"], |site| {
        let alpha = site.number("alpha", 1.0);
        of_one(site, |x| {
            x.less(0.0).select(((x / alpha).exp() - 1.0) * alpha, x)
        })
    }),
    operator("Selu", &["X"], |site| {
        let alpha = site.number("alpha", SELU_ALPHA);
        let gamma = site.number("gamma", SELU_GAMMA);
        of_one(site, |x| elu(x, alpha) * gamma)
    }),
    operator("Sigmoid", &["X"], |site| unary(site, Unary::Sigmoid)),
    operator("HardSigmoid", &["X"], |site| {
        let alpha = site.number("alpha", 0.2);
        let beta = site.number("beta", 0.5);
        of_one(site, |x| hard_sigmoid(x, alpha, beta))
    }),
    operator("Swish", &["X"], |site| {
        let alpha = site.number("alpha", 1.0);
        of_one(site, |x| swish(x, alpha))
    }),
    operator("HardSwish", &["X"], |site| of_one(site, hard_swish)),
    operator("SwiGLU", &["A", "B"], |site| {
        let alpha = site.number("alpha", 1.0);
        of_two(site, |gate, x| swish(gate, alpha) * x)
    }),
    operator("Softplus", &["X"], |site| unary(site, Unary::Softplus)),
    operator("Softsign", &["input"], |site| of_one(site, softsign)),
    operator("Mish", &["X"], |site| {
        of_one(site, |x| x * x.unary(Unary::Softplus).tanh())
    }),
    operator("Shrink", &["input"], shrink),
    operator("Gelu", &["X"], |site| unary(site, gelu_form(site)?)),
    operator("GeGLU", &["A", "B"], |site| {
        let gate = site.input("A")?.unary(gelu_form(site)?);
        Ok(vec![gate * site.input("B")?])
    }),
    operator("com.microsoft.Gelu", &["X"], |site| {
        unary(site, gelu_form(site)?)
    }),
    operator("com.microsoft.BiasGelu", &["A", "B"], |site| {
        of_two(site, |x, bias| (x + bias).unary(Unary::Gelu))
    }),
    operator("com.microsoft.FastGelu", &["X", "bias"], |site| {
        let bias = site.optional_input("bias");
        of_one(site, |x| with_bias(x, bias).unary(Unary::GeluTanh))
    }),
    operator("com.microsoft.QuickGelu", &["X"], |site| {
        let alpha = site.number("alpha", 1.702);
        of_one(site, |x| swish(x, alpha))
    }),
];

pub const SELU_ALPHA: f32 = 1.673_263_2;
pub const SELU_GAMMA: f32 = 1.050_701;

pub fn thresholded_relu(x: Value<'_>, alpha: f64) -> Value<'_> {
    x.greater(alpha).select(x, 0.0)
}

pub fn elu(x: Value<'_>, alpha: f64) -> Value<'_> {
    x.less(0.0).select((x.exp() - 1.0) * alpha, x)
}

pub fn hard_sigmoid(x: Value<'_>, alpha: f64, beta: f64) -> Value<'_> {
    (x * alpha + beta).clamp(0.0, 1.0)
}

pub fn hard_swish(x: Value<'_>) -> Value<'_> {
    x * hard_sigmoid(x, 1.0 / 6.0, 0.5)
}

pub fn scaled_tanh(x: Value<'_>, alpha: f64, beta: f64) -> Value<'_> {
    (x * beta).tanh() * alpha
}

pub fn parametric_softplus(x: Value<'_>, alpha: f64, beta: f64) -> Value<'_> {
    (x * beta).unary(Unary::Softplus) * alpha
}

pub fn swish(x: Value<'_>, alpha: f64) -> Value<'_> {
    let scaled = if alpha == 1.0 { x } else { x * alpha };
    x * scaled.unary(Unary::Sigmoid)
}

pub fn softsign(x: Value<'_>) -> Value<'_> {
    x / (x.abs() + 1.0)
}

fn gelu_form(site: &Site<'_, '_>) -> Result<Unary, String> {
    site.choice(
        "approximate",
        &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)],
    )
}

fn shrink<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    // Integers are shrunk as floats, and then truncated.
    let x = if input.dtype().is_float() {
        input
    } else {
        input.cast(Dtype::F64)
    };
    let bias = site.number("bias", 0.0);
    let lambd = site.number("lambd", 0.5);
    let unless_below = x.greater(lambd).select(x - bias, 0.0);
    Ok(vec![
        x.less(-lambd)
            .select(x + bias, unless_below)
            .cast(input.dtype()),
    ])
}
