//! Runs a program one step at a time, over chunks that stay in the first-level cache.

use core::mem::MaybeUninit;
use core::ops::Range;
use std::sync::Mutex;

use onnx_kiln_plan::program::MAX_STEPS;
use onnx_kiln_plan::{Binary, Dtype, ExactOp, ExactProgram, Unary};

use super::cast::convert;
use super::chunk::{CHUNK_BYTES, Chunk};
use super::{Function, Passes, ZeroDivisor, count_in, width};
use crate::buffer::Out;
use crate::movement::copy_elements;
use crate::parallel;
use crate::{Bytes, Elements, OutOfMemory};

/// Enough to outweigh the filling of a task's scalars.
const CHUNKS_IN_TASK: usize = 64;

/// Elements in the order in which the result lies in memory.
pub enum Operand<'a> {
    /// One element, which stands for all.
    Scalar(&'a [u8]),
    Dense(&'a [u8]),
    Strided(Merged<'a>),
    /// What the result holds before the program runs.
    Overwritten,
}

/// A view under as few axes as possible.
pub struct Merged<'a>(Elements<'a>);

impl Merged<'_> {
    /// Where these elements are, if they lie side by side.
    fn run(&self, start: usize, len: usize) -> Option<*const u8> {
        let axes = self.0.axes();
        let &(columns, step) = axes.last()?;
        let is_run = step == 1 && start % columns + len <= columns;
        is_run.then(|| self.0.address(axes.len(), start))
    }
}

impl<'a> Operand<'a> {
    pub fn strided(view: &Elements<'a>) -> Self {
        Self::Strided(Merged(view.merged()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    OutOfMemory,
    DivisionByZero { dividend: i128 },
}

impl From<OutOfMemory> for Fault {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

/// A program, and its operands for each of `len` elements.
pub struct Chain<'a> {
    pub program: ExactProgram<'a>,
    pub passes: Passes,
    pub operands: &'a [Operand<'a>],
    pub len: usize,
}

impl Chain<'_> {
    pub fn run(&self) -> Result<Bytes, Fault> {
        self.check(None);
        // SAFETY: the chain is checked and reads nothing of the result, which is written whole unless it is dropped.
        unsafe {
            let (result, out) = Bytes::uninit(self.len, width(self.dtype()))?;
            self.run_into(out)?;
            Ok(result)
        }
    }

    pub fn run_in_place(&self, result: &mut [u8]) -> Result<(), Fault> {
        self.check(Some(result));
        // SAFETY: the chain is checked against this result.
        unsafe { self.run_into(Out(result.as_mut_ptr().cast())) }
    }

    fn dtype(&self) -> Dtype {
        self.program[self.program.len() - 1].dtype
    }

    /// Whether each pass gets the types that it reads.
    fn check(&self, result: Option<&[u8]>) {
        assert!(
            self.program.len() <= MAX_STEPS
                && result.is_none_or(|result| count_in(result, self.dtype()) == self.len),
            "a program is too long, or its result has another size"
        );
        for (position, step) in self.program.iter().enumerate() {
            let own = step.dtype;
            let of = |at: u8| self.program[..position][usize::from(at)].dtype;
            let fits = match step.op {
                ExactOp::Load(number) => match &self.operands[usize::from(number)] {
                    Operand::Scalar(bytes) => count_in(bytes, own) == 1,
                    Operand::Dense(bytes) => count_in(bytes, own) == self.len,
                    Operand::Strided(Merged(view)) => {
                        (view.len(), view.width()) == (self.len, width(own))
                            && view.address(0, 0).addr().is_multiple_of(width(own))
                    }
                    Operand::Overwritten => result.is_some() && width(own) == width(self.dtype()),
                },
                ExactOp::Cast(x) => of(x).is_wire(),
                ExactOp::Unary(Unary::IsNan, x) => of(x).is_float() && own == Dtype::BOOL,
                ExactOp::Unary(_, x) => of(x) == own,
                ExactOp::Binary(op, a, b) if op.compares() => of(a) == of(b) && own == Dtype::BOOL,
                ExactOp::Binary(Binary::Pow, a, b) if !own.is_float() => {
                    of(a) == own && of(b) == Dtype::I64
                }
                ExactOp::Binary(_, a, b) | ExactOp::Bitwise(_, a, b) => [of(a), of(b)] == [own; 2],
                ExactOp::Select(test, a, b) => [of(test), of(a), of(b)] == [Dtype::BOOL, own, own],
            };
            assert!(fits && own.is_wire(), "a step's operands do not fit it");
        }
    }

    /// # Safety
    /// The chain must have passed `check`, and `out` must be its result.
    unsafe fn run_into(&self, out: Out) -> Result<(), Fault> {
        let widths = self.program.iter().map(|step| width(step.dtype));
        let chunk_len = CHUNK_BYTES / widths.fold(1, usize::max);
        let task_len = chunk_len * CHUNKS_IN_TASK;
        let threads = parallel::threads_for(self.len.saturating_mul(self.program.len()));
        // Of several faults the same one is told, in whatever order the tasks run.
        let first_fault = Mutex::new(None);
        parallel::for_each(self.len.div_ceil(task_len), threads, &|task| {
            let range = parallel::part(task, task_len, self.len);
            // SAFETY: the ranges are disjoint.
            if let Err(fault) = unsafe { self.run_range(out, range, chunk_len) }
                && let Ok(mut first) = first_fault.lock()
                && first.is_none_or(|(earliest, _)| task < earliest)
            {
                *first = Some((task, fault));
            }
            Ok(())
        })?;
        match first_fault.into_inner() {
            Ok(Some((_, fault))) => Err(fault),
            _ => Ok(()),
        }
    }

    /// # Safety
    /// As `run_into`. The range must lie in the result and be this thread's alone, and a chunk of each step must fit
    /// `CHUNK_BYTES`.
    #[inline(never)]
    unsafe fn run_range(
        &self,
        out: Out,
        range: Range<usize>,
        chunk_len: usize,
    ) -> Result<(), Fault> {
        let slot_len = (CHUNK_BYTES / size_of::<u64>()).min(range.len());
        let mut slots: Vec<MaybeUninit<u64>> = Vec::with_capacity(self.program.len() * slot_len);
        let mut values = [core::ptr::null::<u8>(); MAX_STEPS];
        for start in range.clone().step_by(chunk_len) {
            let len = chunk_len.min(range.end - start);
            for (position, step) in self.program.iter().enumerate() {
                let (is_last, own_width) = (position + 1 == self.program.len(), width(step.dtype));
                let in_result = out.byte(start * own_width);
                let slot = slots.as_mut_ptr().wrapping_add(position * slot_len);
                let to = if is_last { in_result } else { slot.cast() };
                let chunk = |inputs: [u8; 3]| Chunk {
                    inputs: inputs.map(|at| values[usize::from(at)]),
                    out: to,
                    len,
                };
                let mut value = to.cast_const();
                // SAFETY: each step writes a slot of its own, or the result, which no step reads but through a copy.
                // `check` has matched the types, and the operands' sizes.
                unsafe {
                    match step.op {
                        ExactOp::Load(number) => match &self.operands[usize::from(number)] {
                            // The first chunk is the longest, and its slot stays as it is.
                            Operand::Scalar(_) if start != range.start && !is_last => {}
                            Operand::Scalar(element) => copy_elements(
                                own_width,
                                element.as_ptr(),
                                [0, 0],
                                to,
                                len,
                                [1, len],
                            ),
                            Operand::Dense(all) if is_last => {
                                to.copy_from(all.as_ptr().add(start * own_width), len * own_width)
                            }
                            Operand::Dense(all) => value = all.as_ptr().add(start * own_width),
                            Operand::Strided(view) => match view.run(start, len) {
                                Some(run) if !is_last => value = run,
                                _ => view.0.gather(start, len, to),
                            },
                            Operand::Overwritten => to.copy_from(in_result, len * own_width),
                        },
                        ExactOp::Cast(x) => {
                            let from = self.program[usize::from(x)].dtype;
                            convert(values[usize::from(x)], from, to, step.dtype, len);
                        }
                        ExactOp::Unary(op, x) => {
                            self.pass(Function::Unary(op), x, chunk([x; 3]))?
                        }
                        ExactOp::Binary(op, a, b) => {
                            self.pass(Function::Binary(op), a, chunk([a, b, b]))?
                        }
                        ExactOp::Bitwise(op, a, b) => {
                            self.pass(Function::Bitwise(op), a, chunk([a, b, b]))?
                        }
                        ExactOp::Select(test, a, b) => chunk([test, a, b]).select(own_width),
                    }
                }
                values[position] = value;
            }
        }
        Ok(())
    }

    /// `first` is the step that gives the first input.
    ///
    /// # Safety
    /// As `Passes::run`.
    unsafe fn pass(&self, function: Function, first: u8, chunk: Chunk) -> Result<(), Fault> {
        let dtype = self.program[usize::from(first)].dtype;
        // SAFETY: the caller's promise.
        let Err(ZeroDivisor(at)) = (unsafe { self.passes.run(function, dtype, &chunk) }) else {
            return Ok(());
        };
        // SAFETY: the first input holds the dividends.
        let dividends =
            unsafe { core::slice::from_raw_parts(chunk.inputs[0], chunk.len * width(dtype)) };
        let dividend = match dtype.integer_at(dividends, at) {
            bits if dtype == Dtype::U64 => (bits as u64).into(),
            dividend => dividend.into(),
        };
        Err(Fault::DivisionByZero { dividend })
    }
}
