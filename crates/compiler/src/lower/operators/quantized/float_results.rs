//! ONNX Runtime's operators with 8-bit weights that give floats.

use onnx_kiln_onnx::Dtype;

use super::operands::quantized_input;
use crate::ir::{IntegerProduct, Quantization, Value};
use crate::lower::operators::attention::attend_projected;
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::skip_normalization::embed;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.DynamicQuantizeMatMul",
        &["A", "B", "b_scale", "b_zero_point", "bias"],
        dynamic_quantize_matmul,
    ),
    operator(
        "com.microsoft.MatMulIntegerToFloat",
        &[
            "A",
            "B",
            "a_scale",
            "b_scale",
            "a_zero_point",
            "b_zero_point",
            "bias",
        ],
        matmul_integer_to_float,
    ),
    operator(
        "com.microsoft.QAttention",
        &[
            "input",
            "weight",
            "bias",
            "input_scale",
            "weight_scale",
            "mask_index",
            "input_zero_point",
            "weight_zero_point",
            "past",
        ],
        attention,
    ),
    operator(
        "com.microsoft.QEmbedLayerNormalization",
        &[
            "input_ids",
            "segment_ids",
            "word_embedding",
            "position_embedding",
            "segment_embedding",
            "gamma",
            "beta",
            "mask",
            "word_embedding_scale",
            "position_embedding_scale",
            "segment_embedding_scale",
            "gamma_scale",
            "beta_scale",
            "word_embedding_zero_point",
            "position_embedding_zero_point",
            "segment_embedding_zero_point",
            "gamma_zero_point",
            "beta_zero_point",
        ],
        embed_layer,
    ),
];

const B: [&str; 3] = ["B", "b_scale", "b_zero_point"];

fn dynamic_quantize_matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let a = site.float_input("A")?.quantize_dynamically();
    Ok(vec![scaled_product(site, a, quantized_input(site, B, -1)?)])
}

fn matmul_integer_to_float<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let a = quantized_input(site, ["A", "a_scale", "a_zero_point"], -2)?;
    Ok(vec![scaled_product(site, a, quantized_input(site, B, -1)?)])
}

/// Written as the separate nodes that it stands for, which a pass then fuses.
fn scaled_product<'g>(site: &Site<'_, 'g>, a: Quantization<'g>, b: Quantization<'g>) -> Value<'g> {
    let is_per_column = |parameter: Value<'g>| {
        parameter.is_absent() || parameter.rank().is_some_and(|rank| rank <= 1)
    };
    let has_fixed_scale = a.data.as_dynamically_quantized().is_none() && a.scale.len() == Some(1);
    let scaled = if has_fixed_scale && is_per_column(b.scale) && is_per_column(b.zero_point) {
        a.dequantize().matmul(b.dequantize())
    } else {
        let product = IntegerProduct {
            x: a.data,
            weights: b.data,
            x_zero_point: a.zero_point,
            weight_zero_point: b.zero_point,
            geometry: None,
        };
        product.build().cast(Dtype::F32) * (a.scale * b.scale)
    };
    with_bias(scaled, site.optional_float_input("bias"))
}

fn attention<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = quantized_input(site, ["input", "input_scale", "input_zero_point"], -2)?;
    let weight = quantized_input(site, ["weight", "weight_scale", "weight_zero_point"], -1)?;
    attend_projected(site, scaled_product(site, input, weight), None)
}

fn embed_layer<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let weights = |name: &str| {
        let (scale, zero_point) = (format!("{name}_scale"), format!("{name}_zero_point"));
        Ok(quantized_input(site, [name, &scale, &zero_point], 0)?.dequantize())
    };
    embed(site, &weights, None)
}
