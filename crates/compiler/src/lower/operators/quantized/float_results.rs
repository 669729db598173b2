//! ONNX Runtime's products with quantised weights that give floats.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Blocks;

use crate::ir::{
    BlockFormat, Dim, Factors, Granularity, IntegerProduct, Product, ProductShape, Quantization,
    Quantizer, Weights,
};
use crate::lower::operators::elementwise::with_bias;
use crate::lower::{Outcome, Site, Table, operator, require};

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
        "com.microsoft.MatMulNBits",
        &["A", "B", "scales", "zero_points", "g_idx", "bias"],
        matmul_n_bits,
    ),
];

fn dynamic_quantize_matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    scaled_product(site, site.float_input("A")?.quantize_dynamically())
}

fn matmul_integer_to_float<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let a = Quantization {
        data: site.input("A")?,
        scale: site.input("a_scale")?,
        zero_point: site.input_or_absent("a_zero_point"),
        granularity: Granularity::PER_TENSOR,
    };
    scaled_product(site, a)
}

/// Written as the separate nodes that it stands for, which a pass then fuses.
fn scaled_product<'g>(site: &Site<'_, 'g>, a: Quantization<'g>) -> Outcome<'g> {
    let product = IntegerProduct {
        x: a.data,
        weights: site.input("B")?,
        x_zero_point: a.zero_point,
        weight_zero_point: site.input_or_absent("b_zero_point"),
        geometry: None,
    };
    let scale = a.scale * site.input("b_scale")?;
    let scaled = product.build().cast(Dtype::F32) * scale;
    Ok(vec![with_bias(scaled, site.optional_input("bias"))])
}

fn matmul_n_bits<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // It only allows less precision than float32.
    site.ignore(&["accuracy_level"]);
    let x = site.float_input("A")?;
    let weights = site.input("B")?;
    let weight_quantizer = Quantizer {
        scale: site.input("scales")?,
        zero_point: site.input_or_absent("zero_points"),
    };
    let bias = site.float_input_or_absent("bias");

    let depth = site.size("K")?;
    let columns = site.size("N")?;
    let block = site.size("block_size")?;
    let bits = match (site.int("bits").unwrap_or(4), weights.dtype()) {
        (4, Dtype::U8) => 4,
        (8, Dtype::U8) => 8,
        _ => return Err("its weights must have 4 or 8 bits".into()),
    };
    let is_valid_block = (16..=1 << 16).contains(&block) && block.is_power_of_two();
    require(
        is_valid_block,
        "its block size must be a power of two, from 16",
    )?;

    let blocks = Blocks {
        depth,
        columns,
        bits,
        block,
    };
    let product = Product::new(
        ProductShape::Linear,
        Weights::Blocks(BlockFormat::MatMulNBits, blocks),
    );
    let factors = Factors {
        bias,
        weight_quantizer,
        ..Factors::new(x, weights)
    };
    let dims = x.with_dim(-1, Dim::Known(columns as i64));
    Ok(vec![factors.build_as(product, dims)])
}
