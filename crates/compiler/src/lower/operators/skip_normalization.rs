//! The layer normalisations that ONNX Runtime's optimiser fuses with the sum ahead of them.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::call;

use super::elementwise::with_bias;
use super::normalization::Statistics;
use super::reduction::sum_along;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.SkipLayerNormalization",
        &["input", "skip", "gamma", "beta", "bias"],
        skip_layer,
    ),
    operator(
        "com.microsoft.SkipSimplifiedLayerNormalization",
        &["input", "skip", "gamma", "bias"],
        skip_simplified_layer,
    ),
    operator(
        "com.microsoft.EmbedLayerNormalization",
        &[
            "input_ids",
            "segment_ids",
            "word_embedding",
            "position_embedding",
            "segment_embedding",
            "gamma",
            "beta",
            "mask",
            "position_ids",
        ],
        embed_layer,
    ),
];

fn over_last_axis(site: &Site<'_, '_>) -> call::Normalize {
    let epsilon = site.float("epsilon").unwrap_or(1e-12);
    call::Normalize {
        axis: -1,
        epsilon,
        centered: true,
    }
}

fn skip_layer<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    normalize_sum(
        site,
        site.float_input_or_absent("beta"),
        over_last_axis(site),
    )
}

fn skip_simplified_layer<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let how = call::Normalize {
        centered: false,
        ..over_last_axis(site)
    };
    normalize_sum(site, site.graph.absent(), how)
}

/// `beta` may be absent.
fn normalize_sum<'g>(site: &Site<'_, 'g>, beta: Value<'g>, how: call::Normalize) -> Outcome<'g> {
    let input = site.float_input("input")?;
    let skip = site.float_input("skip")?;
    let gamma = site.float_input("gamma")?;
    let sum = with_bias(input, site.optional_float_input("bias")) + skip;
    let Statistics { mean, inv_std_dev } = Statistics::of(sum, &how);
    Ok(vec![
        sum.normalize(gamma, beta, how),
        mean,
        inv_std_dev,
        sum,
    ])
}

fn embed_layer<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let weights = |name: &str| Ok(site.input(name)?.cast(Dtype::F32));
    embed(site, &weights, site.optional_input("position_ids"))
}

/// Reads the inputs `input_ids`, `segment_ids` and `mask`. `weights` gives an embedding, `gamma` or `beta` as floats.
pub fn embed<'g>(
    site: &Site<'_, 'g>,
    weights: &dyn Fn(&str) -> Result<Value<'g>, String>,
    position_ids: Option<Value<'g>>,
) -> Outcome<'g> {
    site.ignore(&["mask_index_type"]);
    let input_ids = site.input("input_ids")?;
    let position_ids = position_ids.unwrap_or_else(|| input_ids.size_of(1).count_up());
    let words = weights("word_embedding")?.gather(input_ids, 0);
    let positions = weights("position_embedding")?.gather(position_ids, 0);
    let mut sum = words + positions;
    if let Some(segment_ids) = site.optional_input("segment_ids") {
        sum = sum + weights("segment_embedding")?.gather(segment_ids, 0);
    }
    let output = sum.normalize(weights("gamma")?, weights("beta")?, over_last_axis(site));

    let mask = match site.optional_input("mask") {
        Some(mask) => mask,
        None => site.graph.scalar(Dtype::I32, 0.0).expand(input_ids.shape()),
    };
    let mask_index = sum_along(mask.equal(1.0).cast(Dtype::I32), 1);
    Ok(vec![output, mask_index, sum])
}
