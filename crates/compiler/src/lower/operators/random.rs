//! Operators that draw random numbers.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Distribution, call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("RandomUniform", &[], |site| of_shape(site, uniform(site))),
    operator("RandomNormal", &[], |site| of_shape(site, normal(site))),
    operator("RandomUniformLike", &["input"], |site| {
        like_input(site, uniform(site))
    }),
    operator("RandomNormalLike", &["input"], |site| {
        like_input(site, normal(site))
    }),
    operator("Bernoulli", &["input"], bernoulli),
    operator("Multinomial", &["input"], multinomial),
];

fn uniform(site: &Site<'_, '_>) -> Distribution {
    Distribution::Uniform {
        low: site.float("low").unwrap_or(0.0),
        high: site.float("high").unwrap_or(1.0),
    }
}

fn normal(site: &Site<'_, '_>) -> Distribution {
    Distribution::Normal {
        mean: site.float("mean").unwrap_or(0.0),
        scale: site.float("scale").unwrap_or(1.0),
    }
}

fn of_shape<'g>(site: &Site<'_, 'g>, distribution: Distribution) -> Outcome<'g> {
    let shape = site.ints("shape").ok_or("it has no shape")?;
    let dtype = site.dtype("dtype")?.unwrap_or(Dtype::F32);
    Ok(vec![draw(
        site,
        distribution,
        site.graph.ints(shape),
        dtype,
    )?])
}

fn like_input<'g>(site: &Site<'_, 'g>, distribution: Distribution) -> Outcome<'g> {
    let input = site.input("input")?;
    let dtype = site.dtype("dtype")?.unwrap_or(input.dtype());
    Ok(vec![draw(site, distribution, input.shape(), dtype)?])
}

fn draw<'g>(
    site: &Site<'_, 'g>,
    distribution: Distribution,
    shape: Value<'g>,
    dtype: Dtype,
) -> Result<Value<'g>, String> {
    require(dtype.is_float(), "it gives floats alone")?;
    let fact = Fact::new(dtype, shape.elements()).on_host(true);
    let call = call::Random {
        distribution,
        seed: site.float("seed"),
        dtype: fact.dtype,
    };
    let numbers = site.graph.call(call, inputs::Random { shape }, fact);
    Ok(numbers.cast(dtype))
}

/// Gives 1 with the input's probability, as the spec says. ONNX Runtime draws the same numbers, but gives 0 there.
fn bernoulli<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let probability = site.input("input")?;
    require(probability.dtype().is_float(), "it takes floats alone")?;
    let dtype = site.dtype("dtype")?.unwrap_or(probability.dtype());
    require(dtype != Dtype::STRING, "it gives numbers or booleans alone")?;
    let fractions = Distribution::Uniform {
        low: 0.0,
        high: 1.0,
    };
    let drawn = draw(site, fractions, probability.shape(), probability.dtype())?;
    Ok(vec![drawn.less(probability).cast(dtype)])
}

fn multinomial<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let logits = site.input("input")?;
    require(logits.dtype().is_float(), "it takes floats alone")?;
    let dtype = site.dtype("dtype")?.unwrap_or(Dtype::I32);
    require(
        matches!(dtype, Dtype::I32 | Dtype::I64),
        "it gives int32 or int64 alone",
    )?;
    let sample_size = site.int("sample_size").unwrap_or(1);
    require(sample_size > 0, "it needs a positive 'sample_size'")?;
    let call = call::Multinomial {
        sample_size: sample_size as usize,
        seed: site.float("seed"),
        dtype,
    };
    let fact = Fact::new(dtype, Some(vec![logits.dim(0), Dim::Known(sample_size)]));
    Ok(vec![site.graph.call(
        call,
        inputs::Multinomial { logits },
        fact,
    )])
}
