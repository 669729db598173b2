//! Calls on quantised tensors.

use serde::Serialize;

/// The sixteen levels of MatMulBnb4's `quant_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Codebook {
    Fp4,
    Nf4,
}

/// The weights of MatMulBnb4, as a `[depth, columns]` matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bnb4 {
    pub depth: usize,
    pub columns: usize,
    /// Whether the file has them column by column, which is what `transB` says.
    pub by_column: bool,
    /// A power of two, at least 16.
    pub block: usize,
    pub codebook: Codebook,
}

/// How Pack and Unpack lay codes out: `group_size` of them are the digits of one number, which takes `width` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Packing {
    pub radix: u64,
    pub group_size: usize,
    pub width: usize,
}

impl Packing {
    pub fn of_bits(bits: usize) -> Self {
        Self {
            radix: 1 << bits,
            group_size: 1,
            width: bits,
        }
    }

    /// How many words hold `count` codes.
    pub fn words(self, count: u64, word_bits: usize) -> u64 {
        let groups = count.div_ceil(self.group_size as u64);
        groups
            .saturating_mul(self.width as u64)
            .div_ceil(word_bits as u64)
    }
}

/// A block format of GGUF files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Gguf {
    Q1_0,
    Q2_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q8_1,
    Q2K,
    Q3K,
    Q4K,
    Q5K,
    Q6K,
    Q8K,
    Iq4Nl,
    Iq4Xs,
    Tq1_0,
    Tq2_0,
    Mxfp4,
    Nvfp4,
}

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
            /// The same with `g_idx`. The rows are sorted into blocks, each of which holds rows of one group.
            PackGroupedNBits(weights: Host, scales: Host, zero_points: Host, g_idx: Host) { blocks: Blocks }: Product;
            /// Sorts the last axis of `x` to match.
            SortByGroup(x: Any, g_idx: Host) { blocks: Blocks }: Pass;
            /// Takes the inputs of a DequantizeLinear of `[depth, columns]`: with a scale for the tensor, for each
            /// column, or for each block of each column.
            PackDequantized(weights: Host, scales: Host, zero_points: Host) { blocks: Blocks }: Product;
            BlockLinear(x: Any, weights: Any, bias: Any; operands: Any) { program: List<Step> }: Product;
            PackBnb4(weights: Host, absmax: Host) { matrix: Bnb4 }: Product;
            CodedLinear(x: Any, weights: Any, bias: Any; operands: Any) { program: List<Step> }: Product;

            /// Gives a byte to each element of a tensor of 4- or 2-bit integers, which come as the file has them.
            Widen(bytes: Host) { dtype: Dtype, dims: List<usize> }: Pass;
            /// A `Gather` from what `Widen` would give.
            GatherNarrow(bytes: Host, indices: Host) { dtype: Dtype, dims: List<usize>, axis: usize }: Pass;
            PackCodes(codes: Host) { packing: Packing, axis: i64, to: Dtype }: Pass;
            UnpackCodes(words: Host, count: Host) { packing: Packing, axis: i64 }: Pass;
            DecodeGguf(bytes: Host) { format: Gguf, dims: List<usize> }: Pass;
            /// float16 is a type of its own here, though its tensors are held as float32.
            BitCast(data: Host) { from: Dtype, to: Dtype }: Pass;
        }
    };
}
