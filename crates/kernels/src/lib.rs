//! SIMD kernels over slices. The naive reference of each is beside its test, under `tests/`.
//!
//! Every public function is safe: it panics if its arguments do not fit each other, and returns `OutOfMemory` if its
//! result cannot be allocated. Tensors are never empty, and an `Image` is channels-last.

mod attention;
mod buffer;
mod bytes;
mod columns;
pub mod conv;
mod cumulate;
mod elementwise;
pub mod exact;
mod fourier;
pub mod gemm;
mod heap;
pub mod linear_attention;
mod math;
mod movement;
pub mod parallel;
mod per_axis;
mod pool;
mod prefix;
mod quantize;
mod recurrent;
mod reduce;
mod resample;
mod rows;
mod sample;
mod selection;
mod simd;
mod strided;
mod terms;
pub mod unfused;
mod window;

pub use onnx_kiln_plan::{Adjustment, Cell, MAX_ADJUSTMENTS, Pooling, Reduction, program};

pub use attention::Attention;
pub use buffer::{Filling, Floats, OutOfMemory, Result};
pub use bytes::{Bytes, Writer};
pub use columns::standardize_columns;
pub use cumulate::Cumulation;
pub use elementwise::{Epilogue, FEW, Operand, map, map_few};
pub use fourier::{Fourier, PreparedFourier};
pub use heap::Recycling;
pub use movement::{
    Elements, FILL, Indices, combine_rows, concat, locate_tuples, one_hot, put_rows, remap,
    spread_positions, take_elements,
};
pub use per_axis::PerAxis;
pub use pool::pool;
pub use prefix::Prefix;
pub use quantize::Quantization;
pub use recurrent::Recurrence;
pub use reduce::{decode_position, encode_position, reduce};
pub use resample::resample;
pub use rows::{Norm, softmax};
pub use sample::Points;
pub use selection::{
    Suppression, Wide, WideType, coordinates, decode_positions, group_slices, top_k, true_positions,
};
pub use strided::Strided;
pub use window::{Image, Window, suits_planes};
