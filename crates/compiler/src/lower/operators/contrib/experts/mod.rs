//! Mixtures of experts: each token goes through the few two-layer networks that a router picks for it.

mod layer;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reduction, Unary, call, inputs};

use self::layer::Layer;
use crate::ir::{Dim, Fact, Value, within};
use crate::lower::operators::activations::swish;
use crate::lower::operators::reduction::sum_along;
use crate::lower::operators::shape::halves;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.MoE",
        &[
            "input",
            "router_probs",
            "fc1_experts_weights",
            "fc1_experts_bias",
            "fc2_experts_weights",
            "fc2_experts_bias",
            "fc3_experts_weights",
            "fc3_experts_bias",
        ],
        float_mixture,
    ),
    operator(
        "com.microsoft.QMoE",
        &[
            "input",
            "router_probs",
            "fc1_experts_weights",
            "fc1_scales",
            "fc1_experts_bias",
            "fc2_experts_weights",
            "fc2_scales",
            "fc2_experts_bias",
            "fc3_experts_weights",
            "fc3_scales",
            "fc3_experts_bias",
            "fc1_zero_points",
            "fc2_zero_points",
            "fc3_zero_points",
            "router_weights",
        ],
        quantized_mixture,
    ),
];

/// The experts of each token, and their shares in its result. Both are `[tokens, k]`.
struct Routes<'g> {
    experts: Value<'g>,
    shares: Value<'g>,
}

fn float_mixture<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let logits = site.float_input("router_probs")?;
    let experts = top_experts(site, logits)?;
    let shares = logits.softmax(-1).gather_elements(experts, 1);
    let shares = normalized_if_asked(site, shares);
    let mut first = site.float_input("fc1_experts_weights")?;
    let mut second = site.float_input("fc2_experts_weights")?;
    // Older files have the last two dimensions the other way round, with the same elements.
    if let Some(hidden_size @ 1..) = site.input("input")?.dim(-1).known() {
        first = first.reshape(&[0, -1, hidden_size]);
        second = second.reshape(&[0, hidden_size, -1]);
    }
    let layers = [
        Layer::float(site, "fc1", first),
        Layer::float(site, "fc2", second),
    ];
    mix(site, Routes { experts, shares }, layers)
}

fn quantized_mixture<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["accuracy_level", "normalize_routing_weights"]);
    site.choice("quant_type", &[("int", ())])?;
    require(
        site.int("weights_prepacked") != Some(1),
        "its weights are laid out for another device",
    )?;
    let logits = site.float_input("router_probs")?;
    let experts = top_experts(site, logits)?;
    let shares = match site.optional_float_input("router_weights") {
        Some(weights) => normalized_if_asked(site, weights.gather_elements(experts, 1)),
        None => logits.gather_elements(experts, 1).softmax(-1),
    };
    let layers = [
        Layer::quantized(site, "fc1")?,
        Layer::quantized(site, "fc2")?,
    ];
    mix(site, Routes { experts, shares }, layers)
}

/// Of experts with equal logits, ONNX Runtime takes the last.
fn top_experts<'g>(site: &Site<'_, 'g>, logits: Value<'g>) -> Result<Value<'g>, String> {
    require(
        !site.flag("use_sparse_mixer", false),
        "the sparse mixer is not supported",
    )?;
    let list = |number| site.graph.ints(&[number]);
    let k = site.int("k").unwrap_or(1);
    let inputs = inputs::TopIndices {
        data: logits.slice_by(list(-1), list(i64::MIN), list(1), list(-1)),
        count: within("k", list(k), 1.0, logits.size_of(1)),
    };
    let fact = Fact::new(Dtype::I64, Some(vec![logits.dim(0), Dim::Known(k)]));
    let from_end = site.graph.call(
        call::TopIndices {
            axis: 1,
            largest: true,
        },
        inputs,
        fact,
    );
    Ok(logits.size_of(1) - from_end - 1.0)
}

fn normalized_if_asked<'g>(site: &Site<'_, 'g>, shares: Value<'g>) -> Value<'g> {
    if site.flag("normalize_routing_weights", false) {
        shares / shares.reduce(Reduction::Sum, &[1])
    } else {
        shares
    }
}

fn mix<'g>(
    site: &Site<'_, 'g>,
    routes: Routes<'g>,
    [first, second]: [Layer<'g>; 2],
) -> Outcome<'g> {
    let input = site.float_input("input")?;
    let tokens = input.flatten(-1).unsqueeze(&[1]);
    let hidden = activate(site, first.apply(tokens, routes.experts))?;
    let results = second.apply(hidden, routes.experts);
    let mixed = sum_along(results * routes.shares.unsqueeze(&[2]), 1);
    Ok(vec![mixed.reshape_like(input)])
}

fn activate<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    require(
        !site.flag("swiglu_limit_after_activation", false),
        "a limit after the activation is not supported",
    )?;
    let alpha = site.number("activation_alpha", 1.0);
    let beta = site.number("activation_beta", 0.0);
    let limit = site.number("swiglu_limit", f32::INFINITY);
    let fusion = site.int("swiglu_fusion").unwrap_or(0);
    let [gate, linear] = match (site.text("activation_type").unwrap_or("relu"), fusion) {
        ("identity", _) => return Ok(x),
        ("relu", _) => return Ok(x.unary(Unary::Relu)),
        ("gelu", _) => return Ok(x.unary(Unary::GeluTanh)),
        ("silu", _) => return Ok(swish(x, 1.0)),
        ("swiglu", 1) => halves(x.reshape(&[0, 0, -1, 2]), -1).map(|part| part.squeeze(&[-1])),
        ("swiglu", 2) => halves(x, -1),
        ("swiglu", _) => return Err("its swiglu_fusion must be 1 or 2".into()),
        (other, _) => {
            let name = other.escape_debug();
            return Err(format!("the activation_type '{name}' is not supported"));
        }
    };
    Ok(swish(gate.min(limit), alpha) * (linear.clamp(-limit, limit) + beta))
}
