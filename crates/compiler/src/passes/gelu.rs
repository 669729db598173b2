//! `x · 0.5 · (1 + erf(x / √2))`, and its approximation `x · 0.5 · (1 + tanh(√(2/π) · (x + 0.044715 · x³)))`.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use onnx_kiln_plan::{Binary, Unary};

use super::pattern::is_about;
use crate::ir::Value;

const CUBIC_COEFFICIENT: f64 = 0.044_715;

/// The factors of a product, however it is bracketed, down to `depth` brackets. `x` is not taken apart.
fn factors<'g>(value: Value<'g>, x: Option<Value<'g>>, depth: usize) -> Vec<Value<'g>> {
    match value.as_binary(Binary::Mul) {
        Some([a, b]) if depth > 0 && Some(value) != x => {
            [factors(a, x, depth - 1), factors(b, x, depth - 1)].concat()
        }
        _ => vec![value],
    }
}

/// Whether `value` is the product of the coefficient and exactly these variables. The first is `x`.
fn is_term<'g>(value: Value<'g>, coefficient: f64, variables: &[Value<'g>]) -> bool {
    let x = variables[0];
    let mut left = factors(value, Some(x), 3);
    for variable in variables {
        let Some(position) = left.iter().position(|factor| factor == variable) else {
            return false;
        };
        left.remove(position);
    }
    matches!(left[..], [constant] if constant.is_about(coefficient, x))
}

/// `x`, if this is `erf(x / √2)`.
fn exact_curve(value: Value<'_>) -> Option<Value<'_>> {
    let (x, scale) = value.as_unary(Unary::Erf)?.as_scaled()?;
    let divisor = f64::from(scale.recip() as f32);
    (is_about(scale, FRAC_1_SQRT_2) || is_about(divisor, SQRT_2)).then_some(x)
}

/// `x`, if this is `tanh(√(2/π) · (x + 0.044715 · x³))`.
fn approximate_curve(value: Value<'_>) -> Option<Value<'_>> {
    let (sum, scale) = value.as_unary(Unary::Tanh)?.as_scaled()?;
    let x = sum.either_way(Binary::Add, |x, cubic| {
        is_term(cubic, CUBIC_COEFFICIENT, &[x, x, x]).then_some(x)
    })?;
    is_about(scale, FRAC_2_PI.sqrt()).then_some(x)
}

/// `x` and the function, if this is `1 + curve(x)`.
fn gate(value: Value<'_>) -> Option<(Value<'_>, Unary)> {
    let curve = value.either_way(Binary::Add, |curve, one| {
        one.is_about(1.0, curve).then_some(curve)
    })?;
    match exact_curve(curve) {
        Some(x) => Some((x, Unary::Gelu)),
        None => Some((approximate_curve(curve)?, Unary::GeluTanh)),
    }
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    factors(value.float()?, None, 2)
        .into_iter()
        .find_map(|factor| {
            let (x, function) = gate(factor)?;
            is_term(value, 0.5, &[x, factor]).then(|| x.unary(function))
        })
}
