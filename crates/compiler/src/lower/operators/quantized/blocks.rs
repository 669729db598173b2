//! ONNX Runtime's operators on weights that are quantised block by block.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Blocks, Bnb4, Codebook, Packing, call, inputs};

use crate::ir::{
    BlockFormat, Dim, Fact, Factors, Granularity, Product, ProductShape, Quantization, Quantizer,
    Value, Weights,
};
use crate::lower::operators::UNKNOWN_RANK;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.MatMulNBits",
        &["A", "B", "scales", "zero_points", "g_idx", "bias"],
        matmul_n_bits,
    ),
    operator(
        "com.microsoft.MatMulBnb4",
        &["A", "B", "absmax"],
        matmul_bnb4,
    ),
    operator(
        "com.microsoft.GatherBlockQuantized",
        &["data", "indices", "scales", "zero_points"],
        gather,
    ),
];

fn checked_block_size(size: i64) -> Result<usize, String> {
    let is_valid = (16..=1 << 16).contains(&size) && size.count_ones() == 1;
    require(
        is_valid,
        "its block size must be a power of two, from 16 to 65536",
    )?;
    Ok(size as usize)
}

/// The bits of each weight in a tensor of bytes.
fn packed_bits(site: &Site<'_, '_>, weights: Value<'_>) -> Result<usize, String> {
    match (site.int("bits").unwrap_or(4), weights.onnx_dtype()) {
        (bits @ (2 | 4 | 8), Dtype::U8) => Ok(bits as usize),
        _ => Err("its weights must have 2, 4 or 8 bits, packed as uint8".into()),
    }
}

fn matmul_n_bits<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // The lower levels allow float16 and bfloat16, which would be no faster.
    const INT8_ACCURACY: i64 = 4;
    require(
        !site.flag("weight_prepacked", false),
        "weights that are prepacked for CUDA are not supported",
    )?;
    let mut x = site.float_input("A")?;
    let weights = site.input("B")?;
    let blocks = Blocks {
        depth: site.size("K")?,
        columns: site.size("N")?,
        bits: packed_bits(site, weights)?,
        block: checked_block_size(site.count("block_size")?)?,
        may_round_input: site.int("accuracy_level") == Some(INT8_ACCURACY),
    };
    let g_idx = site.input_or_absent("g_idx");
    if !g_idx.is_absent() {
        let fact = Fact::new(Dtype::F32, x.with_dim(-1, Dim::Unknown));
        x = site.graph.call(
            call::SortByGroup { blocks },
            inputs::SortByGroup { x, g_idx },
            fact,
        );
    }

    let factors = Factors {
        bias: site.float_input_or_absent("bias"),
        weight_quantizer: Quantizer {
            scale: site.input("scales")?,
            zero_point: site.input_or_absent("zero_points"),
        },
        row_groups: g_idx,
        ..Factors::new(x, weights)
    };
    let weights = Weights::Blocks(BlockFormat::MatMulNBits, blocks);
    Ok(vec![linear(factors, weights, blocks.columns)])
}

fn matmul_bnb4<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // It only keeps a kernel from taking a shortcut.
    site.ignore(&["training_mode"]);
    let (x, weights) = (site.float_input("A")?, site.input("B")?);
    require(
        weights.onnx_dtype() == Dtype::U8,
        "its weights must be packed as uint8",
    )?;
    let (k, n) = (site.size("K")?, site.size("N")?);
    let by_column = site.flag("transB", true);
    let (depth, columns) = if by_column { (k, n) } else { (n, k) };
    let matrix = Bnb4 {
        depth,
        columns,
        by_column,
        block: checked_block_size(site.count("block_size")?)?,
        codebook: match site.int("quant_type") {
            Some(0) => Codebook::Fp4,
            Some(1) => Codebook::Nf4,
            _ => return Err("its quant_type must be 0 for FP4, or 1 for NF4".into()),
        },
    };
    let factors = Factors {
        weight_quantizer: Quantizer {
            scale: site.float_input("absmax")?,
            zero_point: site.graph.absent(),
        },
        ..Factors::new(x, weights)
    };
    Ok(vec![linear(factors, Weights::Codes(matrix), columns)])
}

/// A product by weights whose own shape does not tell their columns.
fn linear(factors: Factors<'_>, weights: Weights, columns: usize) -> Value<'_> {
    let dims = factors.x.with_dim(-1, Dim::Known(columns as i64));
    factors.build_as(Product::new(ProductShape::Linear, weights), dims)
}

fn gather<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let (data, indices) = (site.input("data")?, site.input("indices")?);
    require(
        matches!(indices.dtype(), Dtype::I32 | Dtype::I64),
        "its indices must be int32 or int64",
    )?;
    let rank = data.rank().ok_or(UNKNOWN_RANK)?;
    let axis = |name: &str, default: i64| {
        let axis = site.int(name).unwrap_or(default);
        data.axis(axis)
            .ok_or_else(|| format!("its {name} {axis} is out of range for rank {rank}"))
    };
    let (gather_axis, quantize_axis) = (axis("gather_axis", 0)?, axis("quantize_axis", 1)?);
    let table = Quantization {
        data,
        scale: site.float_input("scales")?,
        zero_point: site.input_or_absent("zero_points"),
        granularity: Granularity {
            axis: quantize_axis as i64,
            block_size: checked_block_size(site.int("block_size").unwrap_or(128))? as i64,
        },
    };
    let zero_point_dtype = table.zero_point.present().map(Value::onnx_dtype);
    require(
        zero_point_dtype.is_none_or(|dtype| dtype == data.onnx_dtype()),
        "its zero points must have the type of its data",
    )?;

    // Unlike Gather's, an index that is out of range is no error. It gives zeros.
    let indices = indices.cast(Dtype::I64);
    let size = data.size_of(gather_axis as i64).reshape(&[]);
    let is_inside = indices.less(size).min((size * -1.0).less_or_equal(indices));
    let indices = is_inside.select(indices, 0.0);

    let rows = if matches!(data.onnx_dtype(), Dtype::I4 | Dtype::U4) {
        require(
            site.int("bits").unwrap_or(4) == 4,
            "int4 and uint4 have 4 bits",
        )?;
        table.check_blocks(data.dims())?;
        table.dequantize_gathered(indices, gather_axis)
    } else {
        require(
            quantize_axis == rank - 1 && gather_axis != quantize_axis,
            "uint8 data must be quantised along its last axis, and gathered along another",
        )?;
        gather_from_bytes(table, indices, gather_axis, packed_bits(site, data)?)?
    };
    let inner_axes: Vec<i64> = (gather_axis as i64 + 1 - rank as i64..0).collect();
    Ok(vec![is_inside.unsqueeze(&inner_axes).select(rows, 0.0)])
}

/// The data and the zero points are packed along their last axis.
fn gather_from_bytes<'g>(
    table: Quantization<'g>,
    indices: Value<'g>,
    axis: usize,
    bits: usize,
) -> Result<Value<'g>, String> {
    let Quantization {
        data,
        scale,
        zero_point,
        granularity,
    } = table;
    let row_len = data.size_of(-1) * (8 / bits) as f64;
    let unpacked_dims = data.with_dim(
        -1,
        data.dim(-1).map(|size| size.checked_mul(8 / bits as i64)),
    );
    let absent = data.graph.absent();
    Quantization {
        zero_point: absent,
        ..table
    }
    .check_blocks(unpacked_dims)?;
    if let (Some(given), Some(scales)) = (zero_point.fact().known_dims(), scale.fact().known_dims())
    {
        let mut expected = scales;
        if let Some(blocks) = expected.last_mut() {
            *blocks = blocks.div_ceil(8 / bits);
        }
        if given != expected {
            return Err(format!(
                "its zero points have the shape {given:?}, not {expected:?}"
            ));
        }
    }

    let unpacked_rows = |packed: Value<'g>, count: Value<'g>| {
        let rows = packed.gather(indices, axis as i64);
        if bits == 8 {
            rows
        } else {
            rows.unpack(Packing::of_bits(bits), -1, count)
        }
    };
    let middle = f64::from(1 << (bits - 1));
    let rows = Quantization {
        data: unpacked_rows(data, row_len),
        scale: scale.gather(indices, axis as i64),
        zero_point: match zero_point.present() {
            Some(zero_point) => unpacked_rows(zero_point, scale.size_of(-1)),
            None => data.graph.scalar(Dtype::U8, middle),
        },
        granularity: Granularity {
            axis: -1,
            ..granularity
        },
    };
    Ok(rows.dequantize())
}
