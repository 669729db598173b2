//! Runs a program as it is written, on so few elements that planning it would take longer.

use core::mem::MaybeUninit;

use super::passes::{self, Affine, GROUP, Input};
use crate::program::{Binary, MAX_STEPS, Program, Step, Unary};
use crate::strided::fill;
use crate::{Floats, Result};

/// The most elements that `map_few` takes.
pub const FEW: usize = 256;

/// Like `map`. Each operand has `len` elements, or one for all.
pub fn map_few(program: Program<'_>, operands: &[&[f32]], len: usize) -> Result<Floats> {
    assert!(
        (1..=MAX_STEPS).contains(&program.len()) && (1..=FEW).contains(&len),
        "a program or its result is empty or too long"
    );
    let padded = len.next_multiple_of(GROUP);
    let mut slots = MaybeUninit::<[[f32; FEW]; MAX_STEPS]>::uninit();
    let mut values = [const { MaybeUninit::<Input>::uninit() }; MAX_STEPS];
    let scaled = |op, scalar| Affine::IDENTITY.then(op, scalar, false).expect("one step");
    // SAFETY: each step has a slot of its own, and reads only earlier values, which are whole groups. The last value
    // is copied to the result, unless its pass wrote there.
    unsafe {
        let (result, out) = Floats::uninit(&[len])?;
        for (position, &step) in program.iter().enumerate() {
            let is_last = position + 1 == program.len();
            let slot = slots.as_mut_ptr().cast::<f32>().add(position * FEW);
            let to = if is_last && len == padded {
                out.0
            } else {
                slot
            };
            let value = |at: u8| values[..position][usize::from(at)].assume_init();
            let load = |elements: &[f32]| match *elements {
                [only] if !is_last => {
                    fill(to, GROUP, only);
                    Input::repeated(&*to.cast())
                }
                [only] => {
                    fill(to, padded, only);
                    Input::vectors(to)
                }
                _ => {
                    assert!(
                        elements.len() == len,
                        "an operand is not the size of the result"
                    );
                    if len == padded && !is_last {
                        return Input::vectors(elements.as_ptr());
                    }
                    // One is in the domain of every function's vector form.
                    fill(to.add(padded - GROUP), GROUP, 1.0);
                    to.copy_from_nonoverlapping(elements.as_ptr(), len);
                    Input::vectors(to)
                }
            };
            let mut computed = Input::vectors(to);
            match step {
                Step::Load(number) => computed = load(operands[usize::from(number)]),
                Step::Const(constant) => computed = load(&[constant]),
                Step::Unary(Unary::Relu, x) => {
                    passes::affine(value(x), None, scaled(Binary::Max, 0.0), to, padded);
                }
                Step::Unary(Unary::Neg, x) => {
                    passes::affine(value(x), None, scaled(Binary::Mul, -1.0), to, padded);
                }
                Step::Unary(op, x) => passes::unary(op, value(x), to, padded),
                Step::Binary(op @ (Binary::Add | Binary::Mul), a, b) => {
                    passes::affine(value(a), Some((op, value(b))), Affine::IDENTITY, to, padded);
                }
                Step::Binary(op, a, b) => passes::binary(op, value(a), value(b), to, padded),
                Step::Select(condition, a, b) => {
                    passes::select([condition, a, b].map(value), to, padded);
                }
            }
            values[position].write(computed);
            if is_last && to == slot {
                out.0.copy_from_nonoverlapping(slot, len);
            }
        }
        Ok(result)
    }
}
