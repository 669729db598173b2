//! Mixtures of experts: each token goes through the few two-layer networks that a router picks for it.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Blocks, Precision, Reduction, Unary, call, inputs};

use super::bounds::within;
use crate::ir::{Dim, Fact, Value};
use crate::lower::operators::activations::swish;
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::padding::padded;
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

/// The block that stands in where a whole row of weights has one scale.
const DEFAULT_BLOCK: usize = 32;

/// The experts of each token, and their shares in its result. Both are `[tokens, k]`.
struct Routes<'g> {
    experts: Value<'g>,
    shares: Value<'g>,
}

/// One layer of all experts.
struct Layer<'g> {
    packed: Value<'g>,
    is_quantized: bool,
    /// How many features each expert gives.
    width: Dim,
    bias: Option<Value<'g>>,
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

impl<'g> Layer<'g> {
    /// `name` begins the names of the layer's inputs.
    fn float(site: &Site<'_, 'g>, name: &str, weights: Value<'g>) -> Self {
        let precision = if weights.fact().is_half {
            Precision::Half
        } else {
            Precision::Single
        };
        let packed = site.graph.call(
            call::PackExperts { precision },
            inputs::PackExperts { weights },
            Fact::new(Dtype::F32, None),
        );
        Self {
            packed,
            is_quantized: false,
            width: weights.dim(1),
            bias: site.optional_float_input(&format!("{name}_experts_bias")),
        }
    }

    /// Each expert's weights lie as those of MatMulNBits do.
    fn quantized(site: &Site<'_, 'g>, name: &str) -> Result<Self, String> {
        let graph = site.graph;
        let mut weights = site.input(&format!("{name}_experts_weights"))?;
        let mut scales = site.float_input(&format!("{name}_scales"))?;
        let mut zero_points = site.input_or_absent(&format!("{name}_zero_points"));
        let blocks = blocks_of(site, name, weights, scales)?;
        if scales.rank() == Some(2) {
            let for_each_block = |x: Value<'g>| {
                x.unsqueeze(&[2])
                    .expand(graph.ints(&[blocks.per_column() as i64]))
            };
            scales = for_each_block(scales);
            if let Some(packed) = zero_points.present() {
                zero_points =
                    for_each_block(unpacked(packed, blocks).slice(1, 0, blocks.columns as i64));
            }
            weights = weights.reshape(&[0, blocks.columns as i64, -1]);
            let padding = blocks.depth.next_multiple_of(blocks.block) - blocks.depth;
            let padding_bytes = graph.ints(&[(padding * blocks.bits / 8) as i64]);
            weights = padded(weights, graph.ints(&[0]), padding_bytes, &[2], 0.0);
        }
        let packed = graph.call(
            call::PackQuantizedExperts { blocks },
            inputs::PackQuantizedExperts {
                weights,
                scales,
                zero_points,
            },
            Fact::new(Dtype::F32, None),
        );
        Ok(Self {
            packed,
            is_quantized: true,
            width: scales.dim(1),
            bias: site.optional_float_input(&format!("{name}_experts_bias")),
        })
    }

    /// `x` is `[tokens, 1 or k, features]`.
    fn apply(&self, x: Value<'g>, choices: Value<'g>) -> Value<'g> {
        let (graph, experts) = (x.graph, self.packed);
        let fact = Fact::new(
            Dtype::F32,
            Some(vec![choices.dim(0), choices.dim(1), self.width]),
        );
        let product = if self.is_quantized {
            let inputs = inputs::ExpertBlockLinear {
                x,
                experts,
                choices,
            };
            graph.call(call::ExpertBlockLinear {}, inputs, fact)
        } else {
            let inputs = inputs::ExpertLinear {
                x,
                experts,
                choices,
            };
            graph.call(call::ExpertLinear {}, inputs, fact)
        };
        with_bias(product, self.bias.map(|bias| bias.gather(choices, 0)))
    }
}

/// A float for each of the few-bit numbers in a matrix of bytes. The first lies in the lowest bits.
fn unpacked(bytes: Value<'_>, blocks: Blocks) -> Value<'_> {
    let place_values: Vec<i64> = (0..8)
        .step_by(blocks.bits)
        .map(|shift| 1 << shift)
        .collect();
    let shifted = bytes.cast(Dtype::I64).unsqueeze(&[2]) / bytes.graph.ints(&place_values);
    let numbers = shifted.binary(Binary::Fmod, f64::from(1 << blocks.bits));
    numbers.flatten(1).cast(Dtype::F32)
}

fn blocks_of(
    site: &Site<'_, '_>,
    name: &str,
    weights: Value<'_>,
    scales: Value<'_>,
) -> Result<Blocks, String> {
    /// So that counts of bits fit 32 bits.
    const SIZE_LIMIT: usize = 1 << 24;
    let shared_bits = site.int("expert_weight_bits").unwrap_or(4);
    site.ignore(&["fc3_expert_weight_bits"]);
    let bits @ (2 | 4 | 8) = site
        .int(&format!("{name}_expert_weight_bits"))
        .unwrap_or(shared_bits)
    else {
        return Err("its weights must have 2, 4 or 8 bits".into());
    };
    let bits = bits as usize;
    require(weights.dtype() == Dtype::U8, "its weights must be uint8")?;
    // Older files have the last two dimensions of the weights the other way round, with the same bytes.
    let size = |dim: Dim| {
        usize::try_from(dim.known()?)
            .ok()
            .filter(|size| (1..=SIZE_LIMIT).contains(size))
    };
    let [Some(rows), Some(row_len), Some(columns)] =
        [weights.dim(1), weights.dim(2), scales.dim(1)].map(size)
    else {
        return Err("the dimensions of its weights and scales must be known".into());
    };
    let bytes = usize::try_from(rows as u64 * row_len as u64 / columns as u64)
        .ok()
        .filter(|bytes| (1..=SIZE_LIMIT).contains(bytes));
    let bytes = bytes.ok_or("its scales do not go with its weights")?;
    let depth = bytes * 8 / bits;

    // The scales say as much as the attribute, which older files lack.
    site.ignore(&["block_size"]);
    let block = match scales.fact().known_dims().as_deref() {
        Some([_, _]) => DEFAULT_BLOCK,
        Some(&[_, _, count]) if count > 0 && depth.is_multiple_of(count) => depth / count,
        _ => {
            return Err(
                "its scales must be for each row of weights, or for equal blocks of it".into(),
            );
        }
    };
    require(
        block >= 16 && block.is_power_of_two(),
        "its block_size must be a power of two, at least 16",
    )?;
    Ok(Blocks {
        depth,
        columns,
        bits,
        block,
    })
}
