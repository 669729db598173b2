//! Operators that draw random numbers.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Distribution, call, inputs};

use crate::ir::{Fact, Value};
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
    draw(site, distribution, site.graph.ints(shape), Dtype::F32)
}

fn like_input<'g>(site: &Site<'_, 'g>, distribution: Distribution) -> Outcome<'g> {
    let input = site.input("input")?;
    draw(site, distribution, input.shape(), input.dtype())
}

fn draw<'g>(
    site: &Site<'_, 'g>,
    distribution: Distribution,
    shape: Value<'g>,
    default_dtype: Dtype,
) -> Outcome<'g> {
    let dtype = site.dtype("dtype")?.unwrap_or(default_dtype);
    require(
        matches!(dtype, Dtype::F32 | Dtype::F16),
        "it gives float32 or float16 alone",
    )?;
    let seed = site.float("seed");
    let fact = Fact::new(Dtype::F32, shape.elements()).on_host(true);
    let numbers = site.graph.call(
        call::Random { distribution, seed },
        inputs::Random { shape },
        fact,
    );
    Ok(vec![numbers.cast(dtype)])
}
