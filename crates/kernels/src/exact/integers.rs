//! The passes on integers, once for each width.

use onnx_kiln_plan::{Binary, BitOp, Unary};

use super::chunk::{held, keep_rolled};
use super::{Chunk, Function, Outcome, ZeroDivisor};

/// Wraps around, which suits every narrower type too. A fraction is cut to zero.
#[inline(never)]
fn power(base: i64, exponent: i64, is_signed: bool) -> i64 {
    let exponent = match base {
        1 => return 1,
        -1 if is_signed => exponent & 1,
        _ if exponent < 0 => return 0,
        _ => exponent,
    };
    let (mut result, mut square, mut left) = (1_i64, base, exponent);
    while left != 0 {
        if left & 1 == 1 {
            result = result.wrapping_mul(square);
        }
        (square, left) = (square.wrapping_mul(square), left >> 1);
    }
    result
}

/// The one value of all elements, if they are equal.
#[inline(never)]
fn only_value<T: Copy + PartialEq>(elements: &[T]) -> Option<T> {
    let first = *elements.first()?;
    let are_equal = elements.iter().fold(true, |all, &x| all & (x == first));
    are_equal.then_some(first)
}

/// For a function that has no vector form, where LLVM would take vectors apart for it.
#[inline(always)]
fn one_by_one<T>(function: impl Fn(T, T) -> T) -> impl Fn(T, T) -> T {
    move |a, b| {
        keep_rolled();
        function(a, b)
    }
}

macro_rules! passes {
    ($($name:ident: $signed:ty, $unsigned:ty;)+) => {$(
        /// # Safety
        /// As `Passes::run`.
        pub unsafe fn $name(function: Function, is_signed: bool, chunk: &Chunk) -> Outcome {
            type S = $signed;
            type U = $unsigned;
            // With its top bit flipped, an unsigned integer has its place in the order of the signed ones.
            let flip: S = held(if is_signed { 0 } else { S::MIN });
            let is_negative = move |x: S| x ^ flip < flip;
            let widen = move |x: S| if is_signed { x as i64 } else { x as U as i64 };
            // SAFETY: the caller's promise.
            unsafe {
                match function {
                    Function::Unary(op) => match op {
                        Unary::Abs => chunk.map(move |x: S| if is_negative(x) { x.wrapping_neg() } else { x }),
                        Unary::Neg => chunk.map(S::wrapping_neg),
                        Unary::Relu => chunk.map(move |x: S| if is_negative(x) { 0 } else { x }),
                        Unary::Sign => chunk.map(move |x: S| if is_negative(x) { -1 } else { S::from(x != 0) }),
                        _ => panic!("this function takes float64"),
                    },
                    Function::Binary(op) => match op {
                        Binary::Add => chunk.zip(S::wrapping_add),
                        Binary::Sub => chunk.zip(S::wrapping_sub),
                        Binary::Mul => chunk.zip(S::wrapping_mul),
                        Binary::Equal => chunk.zip_to_bytes(|a: S, b: S| u8::from(a == b)),
                        Binary::Less => chunk.zip_to_bytes(move |a: S, b: S| u8::from(a ^ flip < b ^ flip)),
                        Binary::LessOrEqual => chunk.zip_to_bytes(move |a: S, b: S| u8::from(a ^ flip <= b ^ flip)),
                        Binary::Max => chunk.zip(move |a: S, b: S| (a ^ flip).max(b ^ flip) ^ flip),
                        Binary::Min => chunk.zip(move |a: S, b: S| (a ^ flip).min(b ^ flip) ^ flip),
                        Binary::PRelu => {
                            chunk.zip(move |x: S, slope: S| if is_negative(x) { x.wrapping_mul(slope) } else { x })
                        }
                        Binary::Pow => {
                            chunk.zip(move |base: S, exponent: i64| power(widen(base), exponent, is_signed) as S)
                        }
                        Binary::Div | Binary::Fmod => {
                            let divisors = chunk.input::<S>(1);
                            if divisors.iter().fold(false, |any, &divisor| any | (divisor == 0)) {
                                return Err(ZeroDivisor(divisors.iter().take_while(|&&divisor| divisor != 0).count()));
                            }
                            match (op, is_signed) {
                                (Binary::Div, true) => chunk.zip(S::wrapping_div),
                                (Binary::Div, false) => chunk.zip(U::wrapping_div),
                                (_, true) => chunk.zip(S::wrapping_rem),
                                (_, false) => chunk.zip(U::wrapping_rem),
                            }
                        }
                    },
                    Function::Bitwise(op) => match op {
                        BitOp::And => chunk.zip(|a: S, b: S| a & b),
                        BitOp::Or => chunk.zip(|a: S, b: S| a | b),
                        BitOp::Xor => chunk.zip(|a: S, b: S| a ^ b),
                        BitOp::Not => chunk.map(|x: S| !x),
                        BitOp::ShiftLeft | BitOp::ShiftRight => {
                            let left = |x: U, bits: U| if bits < U::BITS as U { x << bits } else { 0 };
                            let right = move |x: U, bits: U| {
                                let sign = if is_negative(x as S) { U::MAX } else { 0 };
                                sign ^ if bits < U::BITS as U { (x ^ sign) >> bits } else { 0 }
                            };
                            // wasm's vectors shift all lanes alike.
                            match (op, only_value(chunk.input::<U>(1))) {
                                (BitOp::ShiftLeft, Some(bits)) => chunk.map(move |x| left(x, bits)),
                                (BitOp::ShiftLeft, None) => chunk.zip(one_by_one(left)),
                                (_, Some(bits)) => chunk.map(move |x| right(x, bits)),
                                (_, None) => chunk.zip(one_by_one(right)),
                            }
                        }
                    },
                }
            }
            Ok(())
        }
    )+};
}

passes! {
    of_8_bits: i8, u8;
    of_16_bits: i16, u16;
    of_32_bits: i32, u32;
    of_64_bits: i64, u64;
}
