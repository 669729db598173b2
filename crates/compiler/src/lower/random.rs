//! Operators that draw random numbers.

use onnx_kiln_onnx::Dtype;

use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{ALL, Call, Fact, Op, float_code};

pub const TABLE: Table = &[
    ("RandomUniform RandomUniformLike", uniform),
    ("RandomNormal RandomNormalLike", normal),
];

fn uniform<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let low = float_code(s.float("low", 0.0) as f32);
    let high = float_code(s.float("high", 1.0) as f32);
    draw(s, &format!("Uniform {{ low: {low}, high: {high} }}"))
}

fn normal<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let mean = float_code(s.float("mean", 0.0) as f32);
    let scale = float_code(s.float("scale", 1.0) as f32);
    draw(s, &format!("Normal {{ mean: {mean}, scale: {scale} }}"))
}

fn draw<'g>(s: &Site<'_, 'g>, distribution: &str) -> Outcome<'g> {
    let (shape, default_dtype) = if s.op().ends_with("Like") {
        let like = s.input(0)?;
        (like.shape(), like.dtype())
    } else {
        (
            s.graph.ints(s.ints("shape").ok_or("it has no shape")?),
            Dtype::F32,
        )
    };
    let dtype = s.dtype("dtype")?.unwrap_or(default_dtype);
    require(
        matches!(dtype, Dtype::F32 | Dtype::F16),
        "it gives float32 or float16 alone",
    )?;

    let seed = s
        .optional_number("seed")
        .map_or("None".into(), |seed| format!("Some({})", float_code(seed)));
    let call = Call::of(
        "random",
        1,
        &format!("ops::Distribution::{distribution}, {seed}"),
        ALL,
    );
    let fact = Fact::new(Dtype::F32, shape.elements()).on_host(true);
    let numbers = s.graph.add_node(
        Op::Call(Call {
            is_random: true,
            ..call
        }),
        &[shape],
        fact,
    );
    Ok(vec![numbers.cast(dtype)])
}
