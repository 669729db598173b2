//! ONNX Runtime's QLinear operators that have no weights. Each is its float form, between conversions.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Reducing, Reduction, Unary};

use super::operands::{
    Channels, OUTPUT_QUANTIZER, byte_input, quantized_input, require_bytes, with_quantizer,
};
use crate::ir::{Granularity, Operand, Quantization, Value};
use crate::lower::operators::pooling::{max_of_windows, mean_of_whole_windows, mean_of_windows};
use crate::lower::operators::reduction::Axes;
use crate::lower::{Outcome, Site, Table, operator, require};

const X: [&str; 3] = ["X", "x_scale", "x_zero_point"];
const SINGLE_INPUTS: &[&str] = &["X", "x_scale", "x_zero_point", "y_scale", "y_zero_point"];
const PAIR_INPUTS: &[&str] = &[
    "A",
    "A_scale",
    "A_zero_point",
    "B",
    "B_scale",
    "B_zero_point",
    "C_scale",
    "C_zero_point",
];
const WHERE_INPUTS: &[&str] = &[
    "condition",
    "X",
    "x_scale",
    "x_zero_point",
    "Y",
    "y_scale",
    "y_zero_point",
    "z_scale",
    "z_zero_point",
];

pub const TABLE: Table = &[
    operator("com.microsoft.QLinearAdd", PAIR_INPUTS, |site| {
        pair(site, Binary::Add)
    }),
    operator("com.microsoft.QLinearMul", PAIR_INPUTS, |site| {
        pair(site, Binary::Mul)
    }),
    operator("com.microsoft.QLinearSigmoid", SINGLE_INPUTS, |site| {
        single(site, &|x| x.unary(Unary::Sigmoid))
    }),
    operator("com.microsoft.QLinearLeakyRelu", SINGLE_INPUTS, leaky_relu),
    operator(
        "com.microsoft.QLinearReduceMean",
        SINGLE_INPUTS,
        reduce_mean,
    ),
    operator("com.microsoft.QLinearSoftmax", SINGLE_INPUTS, softmax),
    operator(
        "com.microsoft.QLinearAveragePool",
        SINGLE_INPUTS,
        average_pool,
    ),
    operator(
        "com.microsoft.QLinearGlobalAveragePool",
        SINGLE_INPUTS,
        global_average_pool,
    ),
    operator("com.microsoft.NhwcMaxPool", &["x"], max_pool),
    operator(
        "com.microsoft.QLinearConcat",
        &["y_scale", "y_zero_point", "inputs"],
        concat,
    ),
    operator("com.microsoft.QLinearWhere", WHERE_INPUTS, select),
];

fn single<'g>(site: &Site<'_, 'g>, formula: &dyn Fn(Value<'g>) -> Value<'g>) -> Outcome<'g> {
    let x = quantized_input(site, X, 1)?;
    let y = with_quantizer(site, formula(x.dequantize()), OUTPUT_QUANTIZER, 1)?;
    Ok(vec![y.quantize(x.data.dtype())])
}

fn pair<'g>(site: &Site<'_, 'g>, op: Binary) -> Outcome<'g> {
    let a = quantized_input(site, ["A", "A_scale", "A_zero_point"], 1)?;
    let b = quantized_input(site, ["B", "B_scale", "B_zero_point"], 1)?;
    let result = a.dequantize().binary(op, b.dequantize());
    let c = with_quantizer(site, result, ["C_scale", "C_zero_point"], 1)?;
    Ok(vec![c.quantize(a.data.dtype())])
}

fn leaky_relu<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let alpha = site.number("alpha", 0.01);
    single(site, &|x| x.less(0.0).select(x * alpha, x))
}

fn reduce_mean<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let axes = site.graph.ints(site.ints("axes").ok_or("it has no axes")?);
    let how = Reducing {
        reduction: Reduction::Mean,
        keep_dims: site.flag("keepdims", true),
        none_if_empty: false,
    };
    single(site, &|x| x.reduce_over(axes, how))
}

fn softmax<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = quantized_input(site, X, 1)?;
    let logits = x.dequantize();
    // Softmax once took all axes from this one on as one.
    let joins_axes = site.count("opset")? < 13;
    let axis = site.int("axis").unwrap_or(-1);
    let shares = if joins_axes {
        logits.flatten(axis).softmax(-1).reshape_like(logits)
    } else {
        logits.softmax(axis)
    };

    // ONNX Runtime multiplies by a whole number of steps, rather than dividing by the scale.
    let mut y = with_quantizer(site, shares, OUTPUT_QUANTIZER, 1)?;
    let one = 1.0.beside(shares);
    y.data = shares * (one / y.scale.reshape(&[])).unary(Unary::Floor);
    y.scale = one;
    Ok(vec![y.quantize(x.data.dtype())])
}

fn average_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = quantized_input(site, X, 1)?;
    let channels = Channels::of(site, x.data.rank())?;
    let images = channels.to_front(x.dequantize());
    // Unlike its AveragePool, ONNX Runtime's quantised one takes what `ceil_mode` adds for padding.
    let mean = if site.flag("count_include_pad", false) {
        mean_of_whole_windows(site, images)?
    } else {
        mean_of_windows(site, images)?
    };

    // ONNX Runtime adds the zero point ahead of rounding. That decides ties, which small windows often give.
    let y = with_quantizer(site, mean, OUTPUT_QUANTIZER, 1)?;
    let mut levels = mean / y.scale.reshape(&[]);
    if let Some(zero_point) = y.zero_point.present() {
        levels = levels + zero_point.reshape(&[]).cast(mean.dtype());
    }
    let y = Quantization {
        data: levels,
        scale: 1.0.beside(mean),
        zero_point: site.graph.absent(),
        ..y
    };
    Ok(vec![channels.back(y.quantize(x.data.dtype()))])
}

fn global_average_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    if !site.flag("channels_last", false) {
        return single(site, &|x| Axes::spatial(x).mean(x));
    }
    let how = Reducing {
        reduction: Reduction::Mean,
        keep_dims: true,
        none_if_empty: true,
    };
    single(site, &|x| {
        let inner_axes = match x.rank() {
            Some(rank) => x.graph.ints(&Vec::from_iter(1..rank as i64 - 1)),
            None => x.shape().size().count_up().slice(0, 1, -1),
        };
        x.reduce_over(inner_axes, how)
    })
}

fn max_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = byte_input(site, "x")?;
    let channels = Channels::last(site, x.rank())?;
    Ok(vec![
        channels.back(max_of_windows(site, channels.to_front(x))?),
    ])
}

fn concat<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let axis = site.int("axis").ok_or("it has no axis")?;
    let inputs = site.variadic_input("inputs")?;
    let (triples @ [_, ..], []) = inputs.as_chunks() else {
        return Err("each of its tensors needs a scale and a zero point".into());
    };
    let dtype = site.input("y_zero_point")?.dtype();
    let mut parts = Vec::new();
    for &[data, scale, zero_point] in triples {
        require_bytes(data)?;
        require(data.dtype() == dtype, "its tensors have different types")?;
        require(scale.dtype() == Dtype::F32, "its scales must be float32")?;
        let part = Quantization {
            data,
            scale,
            zero_point,
            granularity: Granularity::PER_TENSOR,
        };
        parts.push(with_quantizer(site, part.dequantize(), OUTPUT_QUANTIZER, 1)?.quantize(dtype));
    }
    Ok(vec![Value::concat(&parts, axis)])
}

fn select<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let condition = site.input("condition")?;
    require(
        condition.dtype() == Dtype::BOOL,
        "its condition must be bool",
    )?;
    let x = quantized_input(site, X, 1)?;
    let y = quantized_input(site, ["Y", "y_scale", "y_zero_point"], 1)?;
    let chosen = condition.select(x.dequantize(), y.dequantize());
    let z = with_quantizer(site, chosen, ["z_scale", "z_zero_point"], 1)?;
    Ok(vec![z.quantize(x.data.dtype())])
}
