//! Writes each primitive as a call of the runtime.

use onnx_kiln_onnx::Dtype;

use crate::ir::{
    ALL, Adjustment, Call, Fact, Factors, NONE, Op, Product, ProductShape, REST, Scoring, Step,
    Value, Weights, float_code, placeholders, program_code,
};

/// The host's form of an operator, for a type that a device does not hold.
fn exact(function: &str, dtype: Dtype) -> String {
    format!(
        "exact_{function}::<{}>",
        if dtype.is_float() { "f64" } else { "i128" }
    )
}

/// Packing is a call of its own, so that it happens at load wherever the weights are constant.
fn product<'g>(
    Product {
        shape,
        weights,
        program,
    }: Product,
    factors: Factors<'g>,
    fact: Fact,
) -> Value<'g> {
    let (graph, quantized) = (
        factors.x.graph,
        [&[factors.weights][..], &factors.weight_quantization].concat(),
    );
    let geometry = match &shape {
        ProductShape::Linear => "",
        ProductShape::Conv(geometry) | ProductShape::ConvTranspose(geometry) => &geometry.code,
    };
    let (pack, function, settings) = match (&weights, &shape) {
        (Weights::Blocks { pack, blocks }, _) => (*pack, "block_linear", blocks.as_str()),
        (Weights::Quantized, ProductShape::Linear) => {
            ("pack_quantized_matrix", "quantized_linear", geometry)
        }
        (Weights::Quantized, _) => ("pack_quantized_filter", "quantized_conv", geometry),
        (Weights::Float, ProductShape::Linear) => ("pack_matrix", "linear", geometry),
        (Weights::Float, ProductShape::Conv(_)) => ("pack_filter", "conv", geometry),
        (Weights::Float, ProductShape::ConvTranspose(_)) => {
            ("pack_transposed_filter", "conv_transpose", geometry)
        }
    };
    let packed = if weights == Weights::Float {
        let precision = if factors.weights.fact().is_half {
            "Half"
        } else {
            "Single"
        };
        let settings = format!("ops::Precision::{precision}, {settings}");
        graph.call(
            pack,
            &[factors.weights],
            &settings,
            NONE,
            Fact::new(Dtype::F32, None),
        )
    } else {
        graph.call(pack, &quantized, settings, ALL, Fact::new(Dtype::F32, None))
    };

    let leading = [
        &[factors.x, packed][..],
        if weights == Weights::Quantized {
            &factors.input_quantization
        } else {
            &[]
        },
    ]
    .concat();
    let (count, program) = (
        leading.len(),
        program_code(if program.is_empty() {
            &[Step::Load(0)]
        } else {
            &program
        }),
    );
    let inputs = [leading, vec![factors.bias], factors.operands].concat();
    let tail = format!(
        "ops::Tail {{ bias: _{count}, operands: vec![{}], program: {program} }}",
        placeholders(count + 1..inputs.len())
    );
    let code = format!(
        "ops::{function}(cx, {}, {tail}, {geometry})?",
        placeholders(0..count)
    );
    graph.add_node(Op::Call(Call::product(code, 2..count)), &inputs, fact)
}

fn attention(
    Scoring {
        query_scale,
        scale,
        adjustments,
        grouped,
    }: Scoring,
) -> Call {
    let adjustment_code = |adjustment: &Adjustment| match *adjustment {
        Adjustment::ReplaceWhere(fill) => {
            format!("ops::Adjustment::ReplaceWhere({}),", float_code(fill))
        }
        Adjustment::ReplaceUnless(fill) => {
            format!("ops::Adjustment::ReplaceUnless({}),", float_code(fill))
        }
        arithmetic => format!("ops::Adjustment::{arithmetic:?},"),
    };
    let scoring = format!(
        "ops::Scoring {{ query_scale: {}, scale: {}, adjustments: &[{}], grouped: {grouped} }}",
        float_code(query_scale),
        float_code(scale),
        adjustments.iter().map(adjustment_code).collect::<String>(),
    );
    let operands = placeholders(3..3 + adjustments.len());
    Call::product(
        format!("ops::attention(cx, [_0, _1, _2], vec![{operands}], &{scoring})?"),
        NONE,
    )
}

pub fn convert(value: Value<'_>) -> Option<Value<'_>> {
    if let Some((kind, factors)) = Factors::of(value) {
        return Some(product(kind, factors, value.fact()));
    }
    let (op, inputs) = value.producer()?;
    let dtype = inputs.first().map_or(Dtype::F32, |input| input.dtype());
    let call =
        |function: &str, settings: String, host| Call::of(function, inputs.len(), &settings, host);
    let call = match op {
        Op::Map(steps) => {
            let (values, program) = (placeholders(0..inputs.len()), program_code(&steps));
            Call::new(
                format!(
                    "ops::map(cx, vec![{values}], {program}, Dtype({}))?",
                    value.dtype().0
                ),
                NONE,
            )
        }
        Op::Cast => call("cast", format!("Dtype({})", value.dtype().0), ALL),
        Op::Reduce {
            reduction,
            keep_dims,
            none_if_empty,
        } => {
            let how = format!(
                "ops::Reduce {{ reduction: ops::Reduction::{reduction}, keep_dims: {keep_dims}, none_if_empty: {none_if_empty} }}"
            );
            match dtype == Dtype::F32
                || dtype.fits_device() && matches!(reduction, "Max" | "Min" | "ArgMax")
            {
                true => call("reduce", how, REST),
                false => call(&exact("reduce", dtype), how, ALL),
            }
        }
        Op::Softmax { axis } => call("softmax", axis.to_string(), NONE),
        Op::Normalize {
            axis,
            epsilon,
            centered,
        } => call(
            "normalize",
            format!("{axis}, {}, {centered}", float_code(epsilon)),
            NONE,
        ),
        Op::MatMul if dtype == Dtype::F32 => call("matmul", String::new(), NONE),
        Op::MatMul => call(&exact("matmul", dtype), String::new(), ALL),
        Op::Attention(scoring) => attention(scoring),
        Op::Gather { axis } => call("gather", axis.to_string(), REST),
        Op::Reshape { allow_zero } => call("reshape", allow_zero.to_string(), REST),
        Op::Transpose(axes) => call("transpose", format!("&{axes:?}"), NONE),
        _ => return None,
    };
    Some(value.graph.add_node(Op::Call(call), &inputs, value.fact()))
}
