//! One operator over one chunk.
//!
//! Every pass has the same contract: `len` is a multiple of `GROUP`, that many elements of each input are readable and
//! of `out` writable, and an input is either `out` itself or apart from it.

use crate::exact::power;
use crate::math;
use crate::program::{Binary, Unary};
use crate::simd::{F32s, LANES, constants};

/// Elements in one turn of a pass's loop.
pub const GROUP: usize = 16;

const FINITE: [f32; 2] = [f32::MIN, f32::MAX];

#[derive(Clone, Copy)]
pub struct Input {
    group: *const f32,
    /// From one group to the next.
    step: usize,
}

impl Input {
    pub fn vectors(from: *const f32) -> Self {
        Self {
            group: from,
            step: GROUP,
        }
    }

    pub fn repeated(group: &[f32; GROUP]) -> Self {
        Self {
            group: group.as_ptr(),
            step: 0,
        }
    }
}

/// `clamp(x · scale + shift, low, high)`, with the product rounded.
#[derive(Clone, Copy)]
pub struct Affine {
    scale: f32,
    shift: f32,
    low: f32,
    high: f32,
}

impl Affine {
    /// Adding minus zero changes nothing, not even the sign of a zero.
    pub const IDENTITY: Self = Self {
        scale: 1.0,
        shift: -0.0,
        low: f32::NEG_INFINITY,
        high: f32::INFINITY,
    };

    pub fn is_unclamped(self) -> bool {
        self.low == f32::NEG_INFINITY && self.high == f32::INFINITY
    }

    /// This followed by `op` with a scalar on the right, if that has the same form. Unless `regroup` allows
    /// otherwise, it rounds exactly as the two would.
    pub fn then(self, op: Binary, value: f32, regroup: bool) -> Option<Self> {
        let unclamped = self.is_unclamped();
        let unshifted = unclamped && self.shift == 0.0;
        let moderate = |value: f32| value == 0.0 || (1e-6..1e6).contains(&value.abs());
        let free = regroup
            && unclamped
            && value != 0.0
            && [value, self.scale, self.shift].into_iter().all(moderate);
        Some(match op {
            _ if value.is_nan() => return None,
            Binary::Mul if unshifted && self.scale == 1.0 && self.shift.is_sign_negative() => {
                Self {
                    scale: value,
                    ..self
                }
            }
            // A product that overflows stays infinite, however it is scaled down afterwards.
            Binary::Mul if self.scale.abs() > 1.0 && value.abs() < 1.0 => return None,
            Binary::Mul if free => Self {
                scale: self.scale * value,
                shift: self.shift * value,
                ..self
            },
            Binary::Div if free => return self.then(Binary::Mul, 1.0 / value, regroup),
            Binary::Add if unshifted || free => Self {
                shift: self.shift + value,
                ..self
            },
            Binary::Sub => return self.then(Binary::Add, -value, regroup),
            Binary::Max if value <= self.high => Self {
                low: self.low.max(value),
                ..self
            },
            Binary::Min => Self {
                high: self.high.min(value),
                ..self
            },
            _ => return None,
        })
    }
}

/// Stores the expression for each vector of the inputs, whose names stand for their vectors in it.
macro_rules! pass {
    ($out:ident, $len:ident, |$($input:ident),+| $result:expr) => {{
        $(let mut $input = $input;)+
        for start in (0..$len).step_by(GROUP) {
            for at in (0..GROUP).step_by(LANES) {
                $(let $input = F32s::load($input.group.add(at));)+
                $result.store($out.add(start).add(at));
            }
            $($input.group = $input.group.add($input.step);)+
        }
    }};
}

/// A pass of one of `math`'s functions.
macro_rules! function {
    ($out:ident, $len:ident, $x:ident, $function:expr) => {{
        let function = $function;
        pass!($out, $len, |$x| function.of($x))
    }};
}

#[inline(always)]
fn truth(mask: F32s) -> F32s {
    mask.select(F32s::splat(1.0), F32s::zero())
}

/// Whether every element is a number between the bounds.
///
/// # Safety
/// See the module.
#[inline(never)]
unsafe fn within(x: Input, len: usize, [low, high]: [f32; 2]) -> bool {
    // SAFETY: the module's contract; an input is either consecutive groups, or one group.
    let values =
        unsafe { core::slice::from_raw_parts(x.group, if x.step == 0 { GROUP } else { len }) };
    values
        .iter()
        .fold(true, |all, &value| all & (low <= value) & (value <= high))
}

/// For the operators that have no vector form, or none for these values.
///
/// # Safety
/// See the module.
#[inline(never)]
unsafe fn by_element(
    a: Input,
    b: Input,
    out: *mut f32,
    len: usize,
    apply: &dyn Fn(f32, f32) -> f32,
) {
    for at in 0..len {
        // SAFETY: the module's contract.
        unsafe {
            let [a, b] = [a, b].map(|input| *input.group.add(at / GROUP * input.step + at % GROUP));
            *out.add(at) = apply(a, b);
        }
    }
}

/// Powers of finite numbers.
///
/// # Safety
/// See the module.
#[inline(never)]
unsafe fn powers(bases: Input, exponents: Input, out: *mut f32, len: usize) {
    let mut copies = [[0.0; power::PART]; 2];
    for start in (0..len).step_by(power::PART) {
        let len = power::PART.min(len - start);
        // SAFETY: the module's contract. The inputs are copied, so they are apart from the result.
        unsafe {
            for (copy, mut input) in copies.iter_mut().zip([bases, exponents]) {
                input.group = input.group.add(start / GROUP * input.step);
                let copy = copy.as_mut_ptr();
                pass!(copy, len, |input| input);
            }
            // A slice needs values, whatever they are.
            let (out, zeros) = (out.add(start), Input::repeated(&[0.0; GROUP]));
            pass!(out, len, |zeros| zeros);
            let out = core::slice::from_raw_parts_mut(out, len);
            power::powers(&copies[0][..len], &copies[1][..len], out);
        }
    }
}

/// `other` is added to `x`, or multiplies it, first.
///
/// # Safety
/// See the module.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn affine(
    x: Input,
    other: Option<(Binary, Input)>,
    affine: Affine,
    out: *mut f32,
    len: usize,
) {
    let [scale, shift, low, high] =
        [affine.scale, affine.shift, affine.low, affine.high].map(F32s::splat);
    let apply = |x: F32s| (x * scale + shift).at_least(low).at_most(high);
    // SAFETY: the module's contract.
    unsafe {
        match other {
            None => pass!(out, len, |x| apply(x)),
            Some((Binary::Add, y)) => pass!(out, len, |x, y| apply(x + y)),
            Some((_, y)) => pass!(out, len, |x, y| apply(x * y)),
        }
    }
}

/// `after(y · gate(y))` for `y = before(x)`, which is the form of hard swish. Only the gate clamps.
///
/// # Safety
/// See the module.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn gated(x: Input, stages: &[Affine; 3], out: *mut f32, len: usize) {
    let [before, gate, after] = stages.map(|stage| [stage.scale, stage.shift].map(F32s::splat));
    let [low, high] = [stages[1].low, stages[1].high].map(F32s::splat);
    // SAFETY: the module's contract.
    unsafe {
        pass!(out, len, |x| {
            let y = x.mul_add(before[0], before[1]);
            (y * y.mul_add(gate[0], gate[1]).at_least(low).at_most(high))
                .mul_add(after[0], after[1])
        });
    }
}

/// # Safety
/// See the module.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn unary(op: Unary, x: Input, out: *mut f32, len: usize) {
    // SAFETY: the module's contract.
    unsafe {
        match op {
            Unary::Abs => pass!(out, len, |x| x.abs()),
            Unary::Ceil => pass!(out, len, |x| x.ceil()),
            Unary::Erf => function!(out, len, x, math::erf()),
            Unary::Exp => function!(out, len, x, math::Exp::new()),
            Unary::Floor => pass!(out, len, |x| x.floor()),
            Unary::Gelu => function!(out, len, x, math::Gelu::new()),
            Unary::GeluTanh => function!(out, len, x, math::GeluTanh::new()),
            Unary::Log if within(x, len, math::Log::DOMAIN) => {
                function!(out, len, x, math::Log::new())
            }
            Unary::Round => pass!(out, len, |x| x.round()),
            Unary::RoundToHalf => {
                // What is too large for float16 overflows when it is multiplied by 2¹¹².
                const UP: f32 = (1_u128 << 112) as f32;
                let [smallest, largest, spread, up, down] =
                    constants(&[1.0 / 16384.0, 65536.0, 8192.0, UP, 1.0 / UP]);
                let [exponent, sign] = constants(&[f32::INFINITY, -0.0]).map(F32s::to_bits);
                pass!(out, len, |x| {
                    let power = x.to_bits().and(exponent).as_float_bits();
                    // Beside this, a float32 has just the bits that a float16 has.
                    let rounder = power.at_least(smallest).at_most(largest) * spread;
                    let rounded = (x.abs() + rounder - rounder) * up * down;
                    let signed = rounded.to_bits().plus(x.to_bits().and(sign));
                    signed.as_float_bits()
                });
            }
            Unary::Sign => {
                let [zero, one, minus_one] = constants(&[0.0, 1.0, -1.0]);
                pass!(out, len, |x| zero
                    .less(x)
                    .select(one, x.less(zero).select(minus_one, x + zero)));
            }
            Unary::IsNan => {
                let [zero, one] = constants(&[0.0, 1.0]);
                pass!(out, len, |x| x.equal(x).select(zero, one));
            }
            Unary::Sigmoid => function!(out, len, x, math::Sigmoid::new()),
            Unary::Sin | Unary::Cos if within(x, len, math::Sine::DOMAIN) => {
                function!(
                    out,
                    len,
                    x,
                    math::Sine::new(if op == Unary::Cos { 0.5 } else { 0.0 })
                );
            }
            Unary::Softplus => function!(out, len, x, math::Softplus::new()),
            Unary::Sqrt => pass!(out, len, |x| x.sqrt()),
            Unary::Tanh => function!(out, len, x, math::tanh()),
            _ if math::rare::domain(op).is_some_and(|domain| within(x, len, domain)) => {
                pass!(out, len, |x| x);
                math::rare::apply_in_place(op, out, len);
            }
            _ => by_element(x, x, out, len, &|x, _| op.apply(x)),
        }
    }
}

/// # Safety
/// See the module.
#[inline(never)]
pub unsafe fn binary(op: Binary, a: Input, b: Input, out: *mut f32, len: usize) {
    // SAFETY: the module's contract.
    unsafe {
        match op {
            Binary::Div => pass!(out, len, |a, b| a / b),
            Binary::Equal => pass!(out, len, |a, b| truth(a.equal(b))),
            Binary::Less => pass!(out, len, |a, b| truth(a.less(b))),
            Binary::LessOrEqual => pass!(out, len, |a, b| truth(a.less_or_equal(b))),
            Binary::Max => pass!(out, len, |a, b| a.max(b)),
            Binary::Min => pass!(out, len, |a, b| a.min(b)),
            Binary::PRelu => pass!(out, len, |a, b| a.less(F32s::zero()).select(a * b, a)),
            Binary::Pow
                if within(b, len, [0.5; 2]) && within(a, len, [f32::MIN, f32::INFINITY]) =>
            {
                pass!(out, len, |a| (a + F32s::zero()).sqrt());
            }
            Binary::Pow if within(b, len, [3.0; 2]) => pass!(out, len, |a| a * a * a),
            Binary::Pow if within(a, len, FINITE) && within(b, len, FINITE) => {
                powers(a, b, out, len)
            }
            Binary::Sub => pass!(out, len, |a, b| a - b),
            _ => by_element(a, b, out, len, &|a, b| op.apply(a, b)),
        }
    }
}

/// # Safety
/// See the module.
#[inline(never)]
pub unsafe fn select([condition, a, b]: [Input; 3], out: *mut f32, len: usize) {
    // SAFETY: the module's contract.
    unsafe {
        pass!(out, len, |condition, a, b| condition
            .equal(F32s::zero())
            .select(b, a))
    }
}
