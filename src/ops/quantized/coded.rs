//! MatMulBnb4: products of floats with 4-bit codes for sixteen levels.

use onnx_kiln_plan::{Bnb4, Codebook};

use super::*;
use crate::backend::{CodeLayout, CodedWeights};

/// A sign and three bits of a float, as shares of the largest.
const FP4: [f32; 16] = {
    let sizes = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];
    let mut levels = [0.0; 16];
    let mut code = 0;
    while code < 8 {
        levels[code] = sizes[code] / 12.0;
        levels[code + 8] = -levels[code];
        code += 1;
    }
    levels
};

/// The quantiles of a normal distribution that QLoRA calls NormalFloat.
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

impl Run for call::PackBnb4 {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackBnb4 { weights, absmax } = inputs;
        let Bnb4 {
            depth,
            columns,
            by_column,
            block,
            codebook,
        } = self.matrix;
        let count = depth as u64 * columns as u64;
        let (bytes, blocks) = (count.div_ceil(2), count.div_ceil(block as u64));
        ensure!(
            weights.len() as u64 >= bytes && absmax.len() as u64 >= blocks,
            ShapeMismatch,
            "K, N and block_size call for {bytes} bytes of weights and {blocks} of absmax, not the shapes {:?} and {:?}.",
            weights.dims(),
            absmax.dims()
        );
        // The GPU counts weights in 31 bits.
        element_count(weights.dims())?;
        let coded = CodedWeights {
            layout: CodeLayout {
                depth,
                columns,
                by_column,
                block,
            },
            levels: match codebook {
                Codebook::Fp4 => &FP4,
                Codebook::Nf4 => &NF4,
            },
            codes: &bytes_of(&weights)?,
            scales: &spread(cx, &absmax, absmax.len(), 1.0)?,
        };
        let packed = call!(cx.engine, pack_coded_matrix(coded))?;
        Ok(Value::from_packed(&[depth, columns], packed))
    }
}

impl Run for call::CodedLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        by_matrix(cx, &inputs.x, &inputs.weights, tail, &|x, epilogue| {
            call!(
                cx.engine,
                coded_linear(x, inputs.weights.packed()?, epilogue)
            )
        })
    }
}
