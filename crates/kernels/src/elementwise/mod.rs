//! Runs element-wise programs, one step at a time over chunks that stay in the first-level cache.

mod few;
mod passes;
mod plan;

use core::ops::Range;

use crate::buffer::Out;
use crate::parallel::{self, TOUCH};
use crate::program::{IDENTITY, Program, Step};
use crate::{Floats, Result, Strided};
pub use few::{FEW, map_few};
use plan::{CHUNK, Plan};

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Scalar(f32),
    /// As many elements as the result, in the order in which the result lies in memory.
    Tensor(Strided<'a>),
}

/// Runs a program for each of `len` elements.
pub fn map(program: Program<'_>, operands: &[Operand], len: usize) -> Result<Floats> {
    let plan = Plan::new(program, operands, len, false);
    // SAFETY: the ranges are disjoint and cover the buffer, and this plan does not read what it overwrites.
    unsafe {
        let (result, out) = Floats::uninit(&[len])?;
        parallel::for_ranges(
            len.div_ceil(CHUNK),
            CHUNK * (TOUCH + program.len()),
            &|chunks| {
                plan.run(
                    out,
                    chunks.start * CHUNK..len.min(chunks.end * CHUNK),
                    [1, 0],
                );
                Ok(())
            },
        )?;
        Ok(result)
    }
}

/// A program with one operand, planned once and then applied to many short slices.
pub(crate) struct Function(Plan<'static>);

impl Function {
    pub fn new(program: Program<'_>) -> Self {
        Self(Plan::new(program, &[], 0, true))
    }

    pub fn apply(&self, values: &mut [f32]) {
        // SAFETY: the plan reads nothing but the result, so any length suits it.
        unsafe {
            self.0
                .run(Out(values.as_mut_ptr()), 0..values.len(), [1, 0])
        }
    }
}

/// What happens to a product before it is stored: the bias is added, then the program runs.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    /// One value for each output column or channel.
    pub bias: Option<&'a [f32]>,
    /// `Load(0)` is the sum, and `Load(n)` is `operands[n - 1]`.
    pub program: Program<'a>,
    pub operands: &'a [Operand<'a>],
}

impl Epilogue<'_> {
    pub const NONE: Self = Self {
        bias: None,
        program: IDENTITY,
        operands: &[],
    };
}

/// An epilogue that has been checked against a result of `[rows, columns]`.
pub(crate) struct Finish<'a> {
    pub bias: Option<&'a [f32]>,
    plan: Option<Plan<'a>>,
    columns: usize,
}

impl<'a> Finish<'a> {
    pub fn new(epilogue: &Epilogue<'a>, rows: usize, columns: usize) -> Self {
        let Epilogue {
            bias,
            program,
            operands,
        } = *epilogue;
        assert!(
            bias.is_none_or(|bias| bias.len() == columns),
            "one bias for each column"
        );
        let plan = (!matches!(program, [Step::Load(0)]))
            .then(|| Plan::new(program, operands, rows * columns, true));
        Self {
            bias,
            plan,
            columns,
        }
    }

    /// Runs the program in place on a block of the result, best while it is still in cache.
    ///
    /// # Safety
    /// `out` must be the whole result, and the block must be written already and be this thread's alone.
    pub unsafe fn apply(&self, out: Out, rows: Range<usize>, columns: Range<usize>) {
        let Some(plan) = &self.plan else { return };
        let pitch = self.columns;
        // SAFETY: these ranges are the block.
        unsafe {
            if columns.len() == pitch {
                plan.run(out, rows.start * pitch..rows.end * pitch, [1, 0]);
            } else {
                plan.run(
                    out,
                    rows.start * pitch + columns.start..rows.start * pitch + columns.end,
                    [rows.len(), pitch],
                );
            }
        }
    }
}
