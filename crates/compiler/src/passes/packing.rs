//! A product becomes two calls. The first packs the weights, which thus happens at load wherever they are constant.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::program::IDENTITY;
use onnx_kiln_plan::{Precision, call, inputs};

use crate::ir::{BlockFormat, Fact, Factors, Product, ProductShape, Quantizer, Value, Weights};

fn pack<'g>(product: &Product, factors: &Factors<'g>) -> Value<'g> {
    use ProductShape::{Conv, ConvTranspose, Linear};

    let weights = factors.weights;
    let Quantizer {
        scale: scales,
        zero_point: zero_points,
    } = factors.weight_quantizer;
    let precision = if weights.fact().is_half {
        Precision::Half
    } else {
        Precision::Single
    };
    let graph = weights.graph;
    let fact = Fact::new(Dtype::F32, None);
    match (product.weights, product.shape) {
        (Weights::Float, Linear) => graph.call(
            call::PackMatrix { precision },
            inputs::PackMatrix { weights },
            fact,
        ),
        (Weights::Float, Conv(geometry)) => {
            let inputs = inputs::PackFilter { weights };
            graph.call(
                call::PackFilter {
                    precision,
                    geometry,
                },
                inputs,
                fact,
            )
        }
        (Weights::Float, ConvTranspose(geometry)) => {
            let inputs = inputs::PackTransposedFilter { weights };
            graph.call(
                call::PackTransposedFilter {
                    precision,
                    geometry,
                },
                inputs,
                fact,
            )
        }
        (Weights::Quantized, Linear) => {
            let inputs = inputs::PackQuantizedMatrix {
                weights,
                scales,
                zero_points,
            };
            graph.call(call::PackQuantizedMatrix {}, inputs, fact)
        }
        (Weights::Quantized, Conv(geometry) | ConvTranspose(geometry)) => {
            let inputs = inputs::PackQuantizedFilter {
                weights,
                scales,
                zero_points,
            };
            graph.call(call::PackQuantizedFilter { geometry }, inputs, fact)
        }
        (Weights::Blocks(BlockFormat::MatMulNBits, blocks), _)
            if !factors.row_groups.is_absent() =>
        {
            let inputs = inputs::PackGroupedNBits {
                weights,
                scales,
                zero_points,
                g_idx: factors.row_groups,
            };
            graph.call(call::PackGroupedNBits { blocks }, inputs, fact)
        }
        (Weights::Blocks(BlockFormat::MatMulNBits, blocks), _) => {
            let inputs = inputs::PackNBits {
                weights,
                scales,
                zero_points,
            };
            graph.call(call::PackNBits { blocks }, inputs, fact)
        }
        (Weights::Blocks(BlockFormat::DequantizeLinear, blocks), _) => {
            let inputs = inputs::PackDequantized {
                weights,
                scales,
                zero_points,
            };
            graph.call(call::PackDequantized { blocks }, inputs, fact)
        }
        (Weights::Codes(matrix), _) => {
            let inputs = inputs::PackBnb4 {
                weights,
                absmax: scales,
            };
            graph.call(call::PackBnb4 { matrix }, inputs, fact)
        }
    }
}

pub fn separate(value: Value<'_>) -> Option<Value<'_>> {
    use ProductShape::{Conv, ConvTranspose, Linear};

    let (product, factors) = Factors::of(value)?;
    let weights = pack(&product, &factors);
    let Factors {
        x, bias, operands, ..
    } = factors;
    let Quantizer { scale, zero_point } = factors.input_quantizer;
    let program = if product.program.is_empty() {
        IDENTITY.into()
    } else {
        product.program.into()
    };
    let graph = value.graph;
    let fact = value.fact();
    Some(match (product.weights, product.shape) {
        (Weights::Float, Linear) => {
            let inputs = inputs::Linear {
                x,
                weights,
                bias,
                operands,
            };
            graph.call(call::Linear { program }, inputs, fact)
        }
        (Weights::Float, Conv(geometry)) => {
            let inputs = inputs::Conv {
                x,
                weights,
                bias,
                operands,
            };
            graph.call(call::Conv { geometry, program }, inputs, fact)
        }
        (Weights::Float, ConvTranspose(geometry)) => {
            let inputs = inputs::ConvTranspose {
                x,
                weights,
                bias,
                operands,
            };
            graph.call(call::ConvTranspose { geometry, program }, inputs, fact)
        }
        (Weights::Quantized, Linear) => {
            let inputs = inputs::QuantizedLinear {
                x,
                weights,
                scale,
                zero_point,
                bias,
                operands,
            };
            graph.call(call::QuantizedLinear { program }, inputs, fact)
        }
        (Weights::Quantized, Conv(geometry) | ConvTranspose(geometry)) => {
            let inputs = inputs::QuantizedConv {
                x,
                weights,
                scale,
                zero_point,
                bias,
                operands,
            };
            graph.call(call::QuantizedConv { geometry, program }, inputs, fact)
        }
        (Weights::Blocks(..), _) => {
            let inputs = inputs::BlockLinear {
                x,
                weights,
                bias,
                operands,
            };
            graph.call(call::BlockLinear { program }, inputs, fact)
        }
        (Weights::Codes(_), _) => {
            let inputs = inputs::CodedLinear {
                x,
                weights,
                bias,
                operands,
            };
            graph.call(call::CodedLinear { program }, inputs, fact)
        }
    })
}
