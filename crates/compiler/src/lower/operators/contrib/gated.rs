//! The gates around linear attention and mixtures of experts.

use onnx_kiln_plan::{Unary, call};

use crate::lower::operators::activations::swish;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.GatedAdd",
        &["X", "Y", "gate", "gate_weight"],
        |site| {
            let gated = site.float_input("Y")? * site.float_input("gate")?;
            Ok(vec![site.float_input("X")? + gated])
        },
    ),
    operator("com.microsoft.ScaledSiLU", &["X", "scale"], scaled_silu),
    operator(
        "com.microsoft.GatedRMSNorm",
        &["X", "scale", "gate"],
        gated_rms_norm,
    ),
    operator(
        "com.microsoft.LinearAttentionGate",
        &["a", "dt_bias", "decay_scale", "b"],
        linear_attention_gate,
    ),
];

fn scaled_silu<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let alpha = site.number("alpha", 1.0);
    let scaled = match site.optional_float_input("scale") {
        Some(scale) => x * scale.reshape(&[]),
        None => x * alpha,
    };
    Ok(vec![swish(scaled, 1.0)])
}

/// Each run of features that is as long as the scale is normalised by itself.
fn gated_rms_norm<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let scale = site.float_input("scale")?;
    let gate = site.float_input("gate")?;
    let how = call::Normalize {
        axis: -1,
        epsilon: site.float("epsilon").unwrap_or(1e-5),
        centered: false,
    };
    let runs = x.reshape_to_sizes(&[
        x.shape_between(0, -1),
        site.graph.ints(&[-1]),
        scale.size_of(0),
    ]);
    let normalized = runs
        .normalize(scale, site.graph.absent(), how)
        .reshape_like(x);
    let is_swish = site.choice(
        "activation",
        &[("silu", true), ("swish", true), ("sigmoid", false)],
    )?;
    let factor = if is_swish {
        swish(gate, 1.0)
    } else {
        gate.unary(Unary::Sigmoid)
    };
    Ok(vec![normalized * factor])
}

fn linear_attention_gate<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let step = (site.float_input("a")? + site.float_input("dt_bias")?).unary(Unary::Softplus);
    let decay = step * site.float_input("decay_scale")?;
    let beta = site
        .optional_float_input("b")
        .map(|b| b.unary(Unary::Sigmoid));
    Ok([decay].into_iter().chain(beta).collect())
}
