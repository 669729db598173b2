//! What a backend's kernels take and give.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use onnx_kiln_kernels::Window;
pub use onnx_kiln_kernels::gemm::{BlockWeights, CodeLayout, CodedWeights};
use onnx_kiln_plan::program::{IDENTITY, Program};
pub use onnx_kiln_plan::{Adjustment, Cell, MAX_ADJUSTMENTS, Pooling, Precision, Reduction};

use super::Buffer;
use crate::Layout;

/// Some float32 elements of a buffer. Never empty.
#[derive(Clone, Debug)]
pub struct View {
    pub buffer: Buffer,
    pub layout: Layout,
}

impl View {
    pub fn contiguous(buffer: Buffer, dims: &[usize]) -> Self {
        Self {
            buffer,
            layout: Layout::contiguous(dims),
        }
    }

    pub fn dims(&self) -> &[usize] {
        &self.layout.dims
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self {
            buffer: self.buffer.clone(),
            layout,
        }
    }
}

/// Weights in whatever form the backend that packed them likes.
pub type Packed = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a tensor is the common case, and its size depends on the build"
)]
pub enum Operand {
    Scalar(f32),
    /// Already broadcast to the result's dimensions: repeated axes have stride zero.
    Tensor(View),
}

/// What happens to a product before it is stored: the bias is added, then the program runs.
#[derive(Clone, Debug)]
pub struct Epilogue<'a> {
    /// Contiguous, with one value for each output column or channel.
    pub bias: Option<View>,
    /// `Load(0)` is the sum, and `Load(n)` is `operands[n - 1]`. Common ones are an activation, and adding a residual.
    pub program: Program<'a>,
    /// At most four are tensors, and they may be broadcast in any way.
    pub operands: Vec<Operand>,
}

impl Epilogue<'_> {
    pub const NONE: Self = Self {
        bias: None,
        program: IDENTITY,
        operands: Vec::new(),
    };
}

/// Which elements of one axis to take, in order: `None` for all, else their indices, or `Remap::FILL`.
#[derive(Clone, Debug)]
pub struct Remap(pub Option<Vec<u32>>);

impl Remap {
    pub const FILL: u32 = u32::MAX;
}

/// Each output element of an axis as a weighted sum of `per_output` input elements.
#[derive(Clone, Debug)]
pub struct Taps {
    pub per_output: usize,
    pub indices: Vec<u32>,
    pub weights: Vec<f32>,
}

/// Layer normalisation over the last axis, or RMS normalisation when not `centered`.
#[derive(Clone, Debug)]
pub struct Norm {
    pub centered: bool,
    pub epsilon: f32,
    /// Both contiguous, and as long as the last axis.
    pub scale: Option<View>,
    pub bias: Option<View>,
}

/// `softmax(adjusted(scale · (query_scale · query) · keyᵀ)) · value`, on views with any strides.
#[derive(Clone, Debug)]
pub struct Attention {
    /// `[batch, heads, queries, depth]`
    pub query: View,
    /// `[batch, key_heads, keys, depth]`. Query head `h` uses key head `h / (heads / key_heads)`.
    pub key: View,
    /// `[batch, key_heads, keys, value_depth]`
    pub value: View,
    pub query_scale: f32,
    pub scale: f32,
    /// Whether a softmax that is NaN counts as zero.
    pub clears_nan: bool,
    /// In order, and at most `MAX_ADJUSTMENTS`. Each operand is broadcast to `[batch, heads, queries, keys]`.
    pub adjustments: Vec<(Adjustment, View)>,
    /// For each of `[batch, queries]`: the keys that it sees, which are at least one. The others need not be read.
    pub spans: Option<Vec<Range<u32>>>,
}

/// One direction of a recurrent layer. `size` is that of the hidden state, and each optional view is contiguous.
pub struct Recurrence<'a> {
    pub cell: &'a Cell,
    /// `[steps, batch, (gates + 1) · size]`: each input times `W`, with the biases.
    pub projected: View,
    /// The parts of `R`, from `pack_matrix` in single precision: `[size, gates · size]` and `[size, size]`.
    pub gate_weights: Option<&'a Packed>,
    pub candidate_weights: &'a Packed,
    /// `[size]`: the bias that a GRU with `linear_before_reset` adds ahead of the reset gate.
    pub reset_bias: Option<View>,
    /// `[3 · size]`
    pub peepholes: Option<View>,
    /// Both `[batch, size]`, and zero if they are left out.
    pub initial_h: Option<View>,
    pub initial_c: Option<View>,
}

impl Recurrence<'_> {
    pub fn size(&self) -> usize {
        self.projected.dims()[2] / (self.cell.gates() + 1)
    }

    /// `[states, steps, batch, size]`
    pub fn result_dims(&self) -> [usize; 4] {
        [
            self.cell.states(),
            self.projected.dims()[0],
            self.projected.dims()[1],
            self.size(),
        ]
    }
}

/// The parts of a 2-D convolution that are known when its weights are packed. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FilterSpec {
    pub groups: usize,
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
}

/// How activations become 8-bit integers: `clamp(round_ties_even(x / scale) + zero_point, 0, 255)`. NaN becomes 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantization {
    /// The scale and zero point come from the tensor's own range, as in DynamicQuantizeLinear.
    Dynamic,
    /// Signed activations arrive with 128 added to their zero point.
    Static { scale: f32, zero_point: u8 },
}

/// 8-bit weights. Unsigned ones arrive with 128 taken from both values and zero points.
#[derive(Clone, Copy, Debug)]
pub struct QuantizedWeights<'a> {
    /// Row-major: `[depth, columns]` for a matrix, `[outputs, inputs / groups, height, width]` for a filter.
    pub values: &'a [i8],
    pub dims: &'a [usize],
    /// One for each output column or channel.
    pub scales: &'a [f32],
    pub zero_points: &'a [i8],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// `mark` will be called ahead of each operator.
    pub profile: bool,
    /// The session's number. A load has none.
    pub session: Option<u32>,
    /// Whether the session asked for graph capture.
    pub capture: bool,
    /// Kernels are compiled, side by side, and not run. A download fails with `InvalidValue`.
    pub rehearsal: bool,
}

impl RunOptions {
    pub fn captured_session(self) -> Option<u32> {
        self.session.filter(|_| self.capture)
    }
}
