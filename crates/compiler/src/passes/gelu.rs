//! `x · 0.5 · (1 + erf(x / √2))`, and its approximation `x · 0.5 · (1 + tanh(√(2/π) · (x + 0.044715 · x³)))`.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::pattern::is_about;
use crate::ir::Value;

/// The factors of a product, however it is bracketed. `x` is not taken apart.
fn factors<'g>(value: Value<'g>, x: Option<Value<'g>>, depth: usize) -> Vec<Value<'g>> {
    match value
        .as_binary("Mul")
        .filter(|_| depth > 0 && Some(value) != x)
    {
        Some(both) => both
            .into_iter()
            .flat_map(|it| factors(it, x, depth - 1))
            .collect(),
        None => vec![value],
    }
}

/// Whether `value` is `coefficient · xⁿ`, times `extra` if there is one.
fn is_term<'g>(
    value: Value<'g>,
    coefficient: f64,
    x: Value<'g>,
    power: usize,
    extra: Option<Value<'g>>,
) -> bool {
    let (own, mut others): (Vec<_>, Vec<_>) = factors(value, Some(x), 3)
        .into_iter()
        .partition(|it| *it == x);
    others.retain(|it| Some(*it) != extra);
    let count = factors(value, Some(x), 3).len();
    count == power + 1 + usize::from(extra.is_some())
        && own.len() == power
        && matches!(others[..], [c] if c.is_about(coefficient, x))
}

/// `x`, and the name of the function, if this is the part in brackets.
fn gate(value: Value<'_>) -> Option<(Value<'_>, &'static str)> {
    let curve = value.either_way("Add", |curve, one| {
        one.is_about(1.0, curve).then_some(curve)
    })?;
    if let Some(argument) = curve.as_unary("Erf") {
        let (x, scale) = argument.as_scaled()?;
        return (is_about(scale, FRAC_1_SQRT_2)
            || is_about(f64::from(scale.recip() as f32), SQRT_2))
        .then_some((x, "Gelu"));
    }
    let (sum, scale) = curve.as_unary("Tanh")?.as_scaled()?;
    let x = sum.either_way("Add", |x, cubic| {
        is_term(cubic, 0.044_715, x, 3, None).then_some(x)
    })?;
    is_about(scale, FRAC_2_PI.sqrt()).then_some((x, "GeluTanh"))
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    factors(value.float()?, None, 2)
        .into_iter()
        .find_map(|factor| {
            let (x, function) = gate(factor)?;
            is_term(value, 0.5, x, 1, Some(factor)).then(|| x.unary(function))
        })
}
