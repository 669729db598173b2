//! Turns an element-wise program into the body of a WGSL function, on top of `wgsl/math.wgsl`.

use onnx_kiln_plan::program::{Binary, Program, Step, Unary};

/// The names of a program's tensor operands, in order.
pub const TENSORS: [&str; 6] = ["t0", "t1", "t2", "t3", "t4", "t5"];

#[derive(Clone, Copy)]
pub struct Operands {
    /// Whether `Load(0)` is a product's sum, with the operands after it.
    pub takes_sum: bool,
    /// A bit for each operand that is a tensor. The others are in `p.scalars`.
    pub tensors: u64,
}

impl Operands {
    fn load(self, number: u8) -> String {
        let Some(number) = number.checked_sub(self.takes_sum.into()) else {
            return "sum".into();
        };
        if self.tensors >> number & 1 == 0 {
            return format!("bitcast<f32>(p.scalars[{}][{}])", number / 4, number % 4);
        }
        let name = TENSORS[(self.tensors & ((1 << number) - 1)).count_ones() as usize];
        format!("{name}[{name}_at(index)]")
    }
}

pub fn body(program: Program<'_>, operands: Operands) -> String {
    let mut text = String::from("{\n");
    for (position, step) in program.iter().enumerate() {
        let value = match *step {
            Step::Load(number) => operands.load(number),
            Step::Const(constant) => format!("float({:#x}u)", constant.to_bits()),
            Step::Unary(op, x) => unary(op).replace('A', &format!("v{x}")),
            Step::Binary(op, a, b) => binary(op)
                .replace('A', &format!("v{a}"))
                .replace('B', &format!("v{b}")),
            Step::Select(condition, a, b) => {
                format!("select(v{b}, v{a}, magnitude(v{condition}) != 0u)")
            }
        };
        text += &format!("  let v{position} = {value};\n");
    }
    text + &format!("  return v{};\n}}", program.len() - 1)
}

/// Adds words that tell a program from any other of its length: one for each step, and the bits of each constant.
pub fn spell(program: Program<'_>, words: &mut Vec<usize>) {
    for step in program {
        let bytes = match *step {
            Step::Load(number) => [0, number, 0, 0],
            Step::Const(_) => [1, 0, 0, 0],
            Step::Unary(op, x) => [2, op as u8, x, 0],
            Step::Binary(op, a, b) => [3, op as u8, a, b],
            Step::Select(condition, a, b) => [4, condition, a, b],
        };
        words.push(u32::from_le_bytes(bytes) as usize);
        if let Step::Const(constant) = step {
            words.push(constant.to_bits() as usize);
        }
    }
}

fn unary(op: Unary) -> &'static str {
    match op {
        Unary::Abs => "abs(A)",
        Unary::Acos => "arc_cosine(A)",
        Unary::Acosh => "area_cosine(A)",
        Unary::Asin => "arc_sine(A)",
        Unary::Asinh => "area_sine(A)",
        Unary::Atan => "arc_tangent(A)",
        Unary::Atanh => "area_tangent(A)",
        Unary::Ceil => "ceil(A)",
        Unary::Cos => "sine_and_cosine(A).y",
        Unary::Cosh => "hyperbolic_cosine(A)",
        Unary::Erf => "erf(A)",
        Unary::Exp => "exponential(A)",
        Unary::Floor => "floor(A)",
        Unary::Gelu => "gelu(A)",
        Unary::GeluTanh => "gelu_tanh(A)",
        Unary::IsNan => "f32(is_nan(A))",
        Unary::Log => "logarithm(A)",
        Unary::Neg => "-A",
        Unary::Relu => "unless_nan(A, max(A, 0.0))",
        Unary::Round => "round(A)",
        Unary::RoundToHalf => "round_to_half(A)",
        Unary::Sigmoid => "logistic(A)",
        Unary::Sign => "unless_nan(A, sign(A))",
        Unary::Sin => "sine_and_cosine(A).x",
        Unary::Sinh => "hyperbolic_sine(A)",
        Unary::Softplus => "softplus(A)",
        Unary::Sqrt => "root(A)",
        Unary::Tan => "tangent(A)",
        Unary::Tanh => "hyperbolic_tangent(A)",
    }
}

fn binary(op: Binary) -> &'static str {
    match op {
        Binary::Add => "A + B",
        Binary::Div => "divide(A, B)",
        Binary::Equal => "f32(ordered(A, B) && A == B)",
        Binary::Fmod => "remainder(A, B)",
        Binary::Less => "f32(ordered(A, B) && A < B)",
        Binary::LessOrEqual => "f32(ordered(A, B) && A <= B)",
        Binary::Max => "larger(A, B)",
        Binary::Min => "smaller(A, B)",
        Binary::Mul => "A * B",
        Binary::Pow => "power(A, B)",
        Binary::PRelu => "select(A, A * B, A < 0.0)",
        Binary::Sub => "A - B",
    }
}
