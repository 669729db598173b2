//! The settings of calls.

use serde::Serialize;

use crate::{Dtype, List, Step};

/// What the host computes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Arithmetic {
    Integer,
    Double,
}

impl Arithmetic {
    pub fn of(dtype: Dtype) -> Self {
        if dtype.is_float() {
            Self::Double
        } else {
            Self::Integer
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum BitOp {
    And,
    Or,
    Xor,
    /// Of the first operand.
    Not,
    /// A shift by a negative number, or past the width, shifts everything out.
    ShiftLeft,
    ShiftRight,
}

/// What the indices of a scatter mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Addressing {
    /// As in ScatterElements.
    Elements { axis: i64 },
    /// As in ScatterND.
    Tuples,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Padding {
    Constant,
    Edge,
    Reflect,
    Wrap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Product,
    /// The position of the first largest element. One axis only.
    ArgMax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Reducing {
    pub reduction: Reduction,
    pub keep_dims: bool,
    /// Whether no axes means none, rather than all.
    pub none_if_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Distribution {
    Uniform { low: f32, high: f32 },
    Normal { mean: f32, scale: f32 },
}

/// The narrowest type that holds each of some weights exactly. A backend may pack them as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Precision {
    Single,
    Half,
}

/// A `[depth, columns]` matrix of few-bit weights, with a scale for each `block` rows of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Blocks {
    pub depth: usize,
    pub columns: usize,
    /// 2, 4 or 8.
    pub bits: usize,
    /// A power of two, at least 16.
    pub block: usize,
    /// Whether a product may round its other factor to 8 bits, with a scale for every few values.
    pub may_round_input: bool,
}

impl Blocks {
    pub fn per_column(self) -> usize {
        self.depth.div_ceil(self.block)
    }
}

/// The most adjustments that an attention kernel takes.
pub const MAX_ADJUSTMENTS: usize = 4;

/// What becomes of an attention score, given the element of another tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Adjustment {
    Add,
    Multiply,
    Divide,
    /// The score becomes this number where the element is true.
    ReplaceWhere(f32),
    ReplaceUnless(f32),
}

/// What one step of a recurrent layer computes. The names are those of ONNX's formulas, and each activation is a
/// program whose only operand is its argument.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Cell {
    Rnn {
        f: List<Step>,
    },
    Gru {
        f: List<Step>,
        g: List<Step>,
        linear_before_reset: bool,
    },
    Lstm {
        f: List<Step>,
        g: List<Step>,
        h: List<Step>,
        input_forget: bool,
    },
}

impl Cell {
    /// How many gates come ahead of the candidate in a row of weights: `z r` in a GRU, and `i o f` in an LSTM.
    pub fn gates(&self) -> usize {
        match self {
            Self::Rnn { .. } => 0,
            Self::Gru { .. } => 2,
            Self::Lstm { .. } => 3,
        }
    }

    /// The hidden state, and for an LSTM the cell state.
    pub fn states(&self) -> usize {
        if matches!(self, Self::Lstm { .. }) {
            2
        } else {
            1
        }
    }
}

/// An input of which each iteration of a Scan takes one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Scanned {
    pub axis: i64,
    pub reverse: bool,
}

/// An output that collects one slice in each iteration.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Collected {
    pub axis: i64,
    pub reverse: bool,
    /// For when there are no iterations: the type, and what is known of a slice's shape.
    pub dtype: Dtype,
    pub dims: List<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Pads {
    /// Ahead of height and width, then behind them.
    Explicit([usize; 4]),
    SameUpper,
    SameLower,
}

/// A window's attributes. Pairs are `[height, width]`, and a 1-D operator has a height of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Geometry {
    /// 1 or 2.
    pub spatial_rank: usize,
    pub groups: usize,
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub pads: Pads,
    /// For pools: whether a last, partial window counts.
    pub ceil: bool,
    /// For transposed convolutions.
    pub output_padding: [usize; 2],
    pub output_shape: Option<[usize; 2]>,
}

impl Geometry {
    /// Of a 1×1 convolution.
    pub fn pointwise(groups: usize) -> Self {
        Self {
            spatial_rank: 2,
            groups,
            strides: [1; 2],
            dilations: [1; 2],
            pads: Pads::Explicit([0; 4]),
            ceil: false,
            output_padding: [0; 2],
            output_shape: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Pooling {
    Max,
    /// Divides by the number of elements in the window that lie inside the input, or inside its declared padding.
    Average {
        count_padding: bool,
    },
}

/// Resize's `coordinate_transformation_mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize,
}

/// Resize's `nearest_mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Rounding {
    RoundPreferFloor,
    RoundPreferCeil,
    Floor,
    Ceil,
    /// Before opset 11: up along an axis that shrinks, and down along any other.
    ByScale,
}

/// Resize's `keep_aspect_ratio_policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

/// Where each element of a resized tensor lies in the original.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Resizing {
    pub coordinates: Coordinates,
    pub aspect: Aspect,
    /// Empty for all.
    pub axes: List<i64>,
    /// What lies outside a crop.
    pub extrapolation: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Filter {
    /// The coefficient of a cubic filter, or `None` for a linear one.
    pub cubic: Option<f32>,
    pub antialias: bool,
    pub exclude_outside: bool,
}
