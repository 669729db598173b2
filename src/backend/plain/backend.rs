//! Which plain form each kernel has.

use onnx_kiln_plan::program::Program;

use super::*;
use crate::backend::{
    Attention, Backend, BlockWeights, CodedWeights, Epilogue, FilterSpec, Norm, Operand, Packed,
    Pooling, Precision, Quantization, QuantizedWeights, Recurrence, Reduction, Remap, Taps, Window,
};

impl Backend for Plain {
    fn upload(&self, values: onnx_kiln_kernels::Floats) -> Result<Buffer> {
        Ok(Buffer::Burn(upload(self, values.to_vec())))
    }

    fn sink(&self, len: usize) -> Result<Box<dyn Sink>> {
        sink(self, len)
    }

    async fn download(&self, x: &View) -> Result<Vec<f32>> {
        download(self, x).await
    }

    fn copy(&self, x: &View) -> Result<View> {
        Ok(copy(self, x))
    }

    fn concat(&self, parts: &[View], axis: usize) -> Result<View> {
        concat(self, parts, axis)
    }

    fn reserve(&self, _len: usize) -> Result<Buffer> {
        Ok(Buffer::Burn(upload(self, vec![0.0])))
    }

    /// Burn's tensors do not change, so this copies.
    fn append(&self, buffer: &Buffer, filled: usize, part: &View) -> Result<Buffer> {
        let earlier = (filled > 0).then(|| buffer.tensor());
        let parts = earlier.into_iter().chain([flat(self, part)]);
        Ok(Buffer::Burn(Tensor::cat(parts.collect(), 0)))
    }

    fn remap(&self, x: &View, axes: &[Remap], fill: f32) -> Result<View> {
        remap(self, x, axes, fill)
    }

    fn resample(&self, x: &View, axis: usize, taps: &Taps) -> Result<View> {
        resample(self, x, axis, taps)
    }

    fn sample(&self, x: &View, rows: &View, columns: &View) -> Result<View> {
        sample(self, x, rows, columns)
    }

    fn map(&self, program: Program<'_>, operands: Vec<Operand>, dims: &[usize]) -> Result<View> {
        map(self, program, &operands, dims)
    }

    fn reduce(&self, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View> {
        reduce(self, x, reduction, axes)
    }

    fn softmax(&self, x: &View) -> Result<View> {
        softmax(self, x)
    }

    fn normalize(&self, x: &View, norm: &Norm) -> Result<View> {
        normalize(self, x, norm)
    }

    fn matmul(&self, a: &View, b: &View) -> Result<View> {
        matmul(self, a, b)
    }

    fn attention(&self, attention: &Attention) -> Result<View> {
        products::attention(self, attention)
    }

    fn recur(&self, recurrence: &Recurrence) -> Result<View> {
        recur(self, recurrence)
    }

    fn pack_matrix(&self, weights: View, _precision: Precision) -> Result<Packed> {
        pack(self, &weights)
    }

    fn linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        linear(self, x, weights, epilogue)
    }

    fn pack_filter(
        &self,
        weights: View,
        _spec: FilterSpec,
        _precision: Precision,
    ) -> Result<Packed> {
        pack(self, &weights)
    }

    fn conv(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        conv(self, x, weights, window, epilogue)
    }

    fn pack_transposed_filter(
        &self,
        weights: View,
        spec: FilterSpec,
        _precision: Precision,
    ) -> Result<Packed> {
        pack_transposed_filter(self, &weights, spec)
    }

    fn conv_transpose(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        conv_transpose(self, x, weights, window, epilogue)
    }

    fn pool(&self, x: &View, pooling: Pooling, window: &Window) -> Result<View> {
        pool(self, x, pooling, window)
    }

    fn pack_quantized_matrix(&self, weights: QuantizedWeights<'_>) -> Result<Packed> {
        Ok(pack_quantized(weights))
    }

    fn quantized_linear(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        epilogue: &Epilogue,
    ) -> Result<View> {
        quantized_linear(self, x, how, weights, epilogue)
    }

    fn pack_quantized_filter(
        &self,
        weights: QuantizedWeights<'_>,
        _spec: FilterSpec,
    ) -> Result<Packed> {
        Ok(pack_quantized(weights))
    }

    fn quantized_conv(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        quantized_conv(self, x, how, weights, window, epilogue)
    }

    fn pack_block_matrix(&self, weights: BlockWeights<'_>) -> Result<Packed> {
        Ok(pack_blocks(weights))
    }

    fn block_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        block_linear(self, x, weights, epilogue)
    }

    fn pack_coded_matrix(&self, weights: CodedWeights<'_>) -> Result<Packed> {
        Ok(pack_codes(weights))
    }

    fn coded_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        coded_linear(self, x, weights, epilogue)
    }
}
