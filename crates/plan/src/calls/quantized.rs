//! Calls on quantised tensors.

#[doc(hidden)]
#[macro_export]
macro_rules! quantized_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// Scales and zero points may be absent.
            PackQuantizedMatrix(weights: Host, scales: Host, zero_points: Host) {}: Product;
            /// Without a scale, `x` is quantised by its own range.
            QuantizedLinear(x: Any, weights: Any, scale: Host, zero_point: Host, bias: Any; operands: Any) {
                program: List<Step>
            }: Product;
            PackQuantizedFilter(weights: Host, scales: Host, zero_points: Host) { geometry: Geometry }: Product;
            QuantizedConv(x: Any, weights: Any, scale: Host, zero_point: Host, bias: Any; operands: Any) {
                geometry: Geometry, program: List<Step>
            }: Product;
            /// Takes the inputs of MatMulNBits.
            PackNBits(weights: Host, scales: Host, zero_points: Host) { blocks: Blocks }: Product;
            /// Takes the inputs of a DequantizeLinear of `[depth, columns]`: with a scale for the tensor, for each
            /// column, or for each block of each column.
            PackDequantized(weights: Host, scales: Host, zero_points: Host) { blocks: Blocks }: Product;
            BlockLinear(x: Any, weights: Any, bias: Any; operands: Any) { program: List<Step> }: Product;
        }
    };
}
