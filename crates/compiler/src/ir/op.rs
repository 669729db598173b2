//! The primitives. Those that a pass looks for have a variant of their own, and the rest are calls from the start.

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// By its name in the runtime's `Unary`, or `Retype`: the same number under another type that a device holds.
    Unary(&'static str),
    /// By its name in the runtime's `Binary`.
    Binary(&'static str),
    Select,
    Map(Vec<Step>),
    /// On the host.
    Cast,
    /// Takes the data and the axes. `reduction` is a name in the runtime's `Reduction`.
    Reduce {
        reduction: &'static str,
        keep_dims: bool,
        none_if_empty: bool,
    },
    Softmax {
        axis: i64,
    },
    /// Takes the data, the scale and the bias.
    Normalize {
        axis: i64,
        epsilon: f32,
        centered: bool,
    },
    MatMul,
    /// Takes the query, the transposed key, the value, and an operand for each adjustment.
    Attention(Scoring),
    /// Takes the fields of `Factors`.
    Product(Product),
    /// These three take the data, the scale and the zero point.
    Quantize {
        axis: i64,
        block: i64,
    },
    Dequantize {
        axis: i64,
        block: i64,
    },
    /// Gives the data, the scale and the zero point.
    DynamicQuantize,
    /// MatMulInteger, or ConvInteger with its geometry: two factors, then their zero points.
    IntegerProduct(Option<Geometry>),
    Gather {
        axis: i64,
    },
    Reshape {
        allow_zero: bool,
    },
    Transpose(Vec<i64>),
    Call(Call),
}

/// As the runtime's `Scoring`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scoring {
    pub query_scale: f32,
    pub scale: f32,
    pub adjustments: Vec<Adjustment>,
    pub grouped: bool,
}

/// As the runtime's `Adjustment`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adjustment {
    Add,
    Multiply,
    Divide,
    ReplaceWhere(f32),
    ReplaceUnless(f32),
}

/// As the runtime's `Step`.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Load(usize),
    Const(f32),
    Unary(&'static str, usize),
    Binary(&'static str, usize, usize),
    Select(usize, usize, usize),
}

/// As the runtime's `Geometry`.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    pub spatial_rank: usize,
    pub groups: usize,
    /// A Rust expression.
    pub code: String,
}

/// A product with weights that are packed first, and the bias and program that follow it.
#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub shape: ProductShape,
    pub weights: Weights,
    /// Empty until a pass moves one here. `Load(0)` is the sum.
    pub program: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProductShape {
    Linear,
    Conv(Geometry),
    ConvTranspose(Geometry),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Weights {
    Float,
    /// 8-bit weights times 8-bit activations.
    Quantized,
    /// Few-bit weights times float activations, with the function that packs them and its `Blocks`.
    Blocks {
        pack: &'static str,
        blocks: String,
    },
}

/// Rust code that gives a node's results. In it, `cx` is the context and `_0`, `_1`… are the inputs, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub code: String,
    /// The inputs whose elements it needs on the host.
    pub host: std::ops::Range<usize>,
    pub bodies: Vec<usize>,
    /// Whether it gives other results each time.
    pub is_random: bool,
    pub effort: Effort,
}

/// How long a call may take, which decides where a run can pause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// It mostly touches no elements.
    View,
    /// It touches each element about once.
    Pass,
    /// It touches each many times, or packs weights.
    Product,
}

impl Effort {
    fn of(function: &str) -> Self {
        match function {
            "shape" | "size" | "reshape" | "flatten" | "squeeze" | "unsqueeze" | "align"
            | "transpose" | "slice" | "expand" => Self::View,
            _ if function.starts_with("pack_") || function.contains("matmul") => Self::Product,
            _ => Self::Pass,
        }
    }
}

/// Values for `Call::host`.
pub const NONE: std::ops::Range<usize> = 0..0;
pub const ALL: std::ops::Range<usize> = 0..usize::MAX;
pub const REST: std::ops::Range<usize> = 1..usize::MAX;

/// `_first, …` up to but without `_end`.
pub fn placeholders(range: std::ops::Range<usize>) -> String {
    range
        .map(|at| format!("_{at}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// A float as Rust code, exactly.
pub fn float_code(value: f32) -> String {
    match value {
        f32::INFINITY => "f32::INFINITY".into(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".into(),
        _ if value.is_nan() => "f32::NAN".into(),
        _ => format!("{value:?}f32"),
    }
}

/// A program as Rust code.
pub fn program_code(steps: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Load(number) => format!("Step::Load({number}),"),
        Step::Const(value) => format!("Step::Const({}),", float_code(*value)),
        Step::Unary(op, x) => format!("Step::Unary(Unary::{op}, {x}),"),
        Step::Binary(op, a, b) => format!("Step::Binary(Binary::{op}, {a}, {b}),"),
        Step::Select(test, a, b) => format!("Step::Select({test}, {a}, {b}),"),
    };
    format!("&[{}]", steps.iter().map(step).collect::<String>())
}

/// The most products of 8-bit integers whose sum is sure to be exact as a float32.
pub const EXACT_DEPTH: usize = (1 << f32::MANTISSA_DIGITS) / (255 * 255);

impl Product {
    pub fn new(shape: ProductShape, weights: Weights) -> Self {
        Self {
            shape,
            weights,
            program: Vec::new(),
        }
    }
}

impl Weights {
    pub fn blocks(pack: &'static str, [depth, columns, bits, block]: [i64; 4]) -> Self {
        Self::Blocks {
            pack,
            blocks: format!(
                "ops::Blocks {{ depth: {depth}, columns: {columns}, bits: {bits}, block: {block} }}"
            ),
        }
    }
}

impl Call {
    pub fn new(code: String, host: std::ops::Range<usize>) -> Self {
        Self {
            code,
            host,
            bodies: Vec::new(),
            is_random: false,
            effort: Effort::Pass,
        }
    }

    pub fn product(code: String, host: std::ops::Range<usize>) -> Self {
        Self {
            effort: Effort::Product,
            ..Self::new(code, host)
        }
    }

    /// A call of the runtime's `function` with each input, then the settings.
    pub fn of(function: &str, inputs: usize, settings: &str, host: std::ops::Range<usize>) -> Self {
        let code = format!(
            "ops::{function}(cx, {}, {settings})?",
            placeholders(0..inputs)
        );
        Self {
            effort: Effort::of(function),
            ..Self::new(code, host)
        }
    }
}

impl Op {
    /// Whether equal inputs give equal results, with no other values involved.
    pub fn is_pure(&self) -> bool {
        self.bodies().is_empty() && !matches!(self, Self::Call(call) if call.is_random)
    }

    pub fn bodies(&self) -> &[usize] {
        if let Self::Call(call) = self {
            &call.bodies
        } else {
            &[]
        }
    }
}
