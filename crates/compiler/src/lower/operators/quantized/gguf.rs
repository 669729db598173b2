//! DequantizePacked: tensors in the block formats of GGUF files.

use onnx_kiln_onnx::{Dtype, limits};
use onnx_kiln_plan::{Gguf, call, inputs};

use crate::ir::Fact;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[operator("DequantizePacked", &["x"], dequantize)];

/// The other IQ formats look their values up in tables of tens of kilobytes, which every general engine would carry.
const FORMATS: &[(&str, Gguf)] = &[
    ("gguf:q1_0", Gguf::Q1_0),
    ("gguf:q2_0", Gguf::Q2_0),
    ("gguf:q4_0", Gguf::Q4_0),
    ("gguf:q4_1", Gguf::Q4_1),
    ("gguf:q5_0", Gguf::Q5_0),
    ("gguf:q5_1", Gguf::Q5_1),
    ("gguf:q8_0", Gguf::Q8_0),
    ("gguf:q8_1", Gguf::Q8_1),
    ("gguf:q2_k", Gguf::Q2K),
    ("gguf:q3_k", Gguf::Q3K),
    ("gguf:q4_k", Gguf::Q4K),
    ("gguf:q5_k", Gguf::Q5K),
    ("gguf:q6_k", Gguf::Q6K),
    ("gguf:q8_k", Gguf::Q8K),
    ("gguf:iq4_nl", Gguf::Iq4Nl),
    ("gguf:iq4_xs", Gguf::Iq4Xs),
    ("gguf:tq1_0", Gguf::Tq1_0),
    ("gguf:tq2_0", Gguf::Tq2_0),
    ("gguf:mxfp4", Gguf::Mxfp4),
    ("gguf:nvfp4", Gguf::Nvfp4),
];

fn dequantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let bytes = site.input("x")?;
    require(bytes.dtype() == Dtype::U8, "it takes uint8")?;
    require(
        site.text("format").is_some_and(|name| !name.is_empty()),
        "it names no format",
    )?;
    let format = site.choice("format", FORMATS)?;
    let dtype = site.dtype("output_dtype")?.unwrap_or(Dtype::F32);
    require(dtype.is_float(), "it gives floats")?;

    let shape = site.ints("shape").unwrap_or_default();
    let size = |&size: &i64| usize::try_from(i32::try_from(size).ok()?).ok();
    let dims: Option<Vec<usize>> = shape.iter().map(size).collect();
    let dims = dims.filter(|dims| (1..=limits::RANK).contains(&dims.len()));
    let dims = dims.ok_or("its shape is not that of a tensor with at least one axis")?;

    let fact = Fact::fixed(Dtype::F32, &dims).on_host(true);
    let decode = call::DecodeGguf {
        format,
        dims: dims.into(),
    };
    Ok(vec![
        site.graph
            .call(decode, inputs::DecodeGguf { bytes }, fact)
            .cast(dtype),
    ])
}
