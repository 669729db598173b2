//! Turns a program into as few passes as possible, and runs them.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::Operand;
use super::passes::{self, Affine, GROUP, Input};
use crate::Strided;
use crate::buffer::Out;
use crate::program::{Binary, MAX_STEPS, Program, Step, Unary};

/// Elements in one pass.
pub const CHUNK: usize = 512;

/// An operand that repeats within this many elements, such as a value for each channel, is laid out once.
const LONGEST_PERIOD: usize = 2048;

enum Node<'a> {
    /// What the result holds before the program runs.
    Sum,
    Scalar([f32; GROUP]),
    Dense(&'a [f32]),
    /// One period, and a chunk more.
    Periodic(Vec<f32>, usize),
    Gathered(Strided<'a>),
    /// A value, or the sum or product of two, then what follows it with scalars alone.
    Affine(u8, Option<(Binary, u8)>, Affine),
    /// See `passes::gated`.
    Gated(u8, [Affine; 3]),
    Unary(Unary, u8),
    Binary(Binary, u8, u8),
    Select(u8, u8, u8),
}

impl Node<'_> {
    fn inputs(&self) -> [Option<u8>; 3] {
        match *self {
            Self::Affine(x, other, _) => [Some(x), other.map(|other| other.1), None],
            Self::Gated(x, _) | Self::Unary(_, x) => [Some(x), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select(condition, a, b) => [condition, a, b].map(Some),
            _ => [None; 3],
        }
    }
}

pub struct Plan<'a> {
    /// One for each step. The last is always a pass.
    nodes: Vec<Node<'a>>,
    /// A bit for each node that the result depends on.
    needed: u64,
}

fn inputs(step: Step) -> impl Iterator<Item = usize> {
    let (inputs, count) = match step {
        Step::Load(_) | Step::Const(_) => ([0; 3], 0),
        Step::Unary(_, x) => ([x, 0, 0], 1),
        Step::Binary(_, a, b) => ([a, b, 0], 2),
        Step::Select(condition, a, b) => ([condition, a, b], 3),
    };
    inputs.into_iter().take(count).map(usize::from)
}

/// Whether a change in the last bit of a step's input can change its result by much more.
fn jumps(step: &Step) -> bool {
    use {Binary::*, Unary::*};
    matches!(
        step,
        Step::Unary(Ceil | Floor | Round | RoundToHalf | Sign, _)
            | Step::Binary(Equal | Fmod | Less | LessOrEqual, ..)
            | Step::Select(..)
    )
}

fn source<'a>(operand: &Operand<'a>, len: usize) -> Node<'a> {
    let view = match operand {
        Operand::Scalar(value) => return Node::Scalar([*value; GROUP]),
        Operand::Tensor(view) => view.merged(),
    };
    assert!(
        view.len() == len,
        "an operand is not the size of the result"
    );
    if let Some(values) = view.as_slice() {
        return Node::Dense(values);
    }
    let period: usize = view
        .axes()
        .iter()
        .skip_while(|axis| axis.0 == 1 || axis.1 == 0)
        .map(|axis| axis.0)
        .product();
    if period > LONGEST_PERIOD || period + CHUNK > len {
        return Node::Gathered(view);
    }
    let mut values = vec![0.0; period + CHUNK];
    // SAFETY: the view is merged, and at least as long as `values`.
    unsafe { view.gather(0, values.len(), values.as_mut_ptr()) };
    if period == 1 {
        Node::Scalar([values[0]; GROUP])
    } else {
        Node::Periodic(values, period)
    }
}

impl<'a> Plan<'a> {
    /// With `in_place`, operand zero is the result's own content, which is a sum and so already carries rounding
    /// errors: constants may then be regrouped. Otherwise arithmetic is rounded exactly as the program says.
    pub fn new(program: Program<'_>, operands: &[Operand<'a>], len: usize, in_place: bool) -> Self {
        assert!(
            (1..=MAX_STEPS).contains(&program.len()),
            "a program is empty or too long"
        );
        let mut uses = [0_u8; MAX_STEPS];
        for (position, &step) in program.iter().enumerate() {
            for input in inputs(step) {
                assert!(input < position, "a step refers to a later one");
                uses[input] += 1;
            }
        }
        let regroup = in_place && !program.iter().any(jumps);
        let mut plan = Self {
            nodes: Vec::with_capacity(program.len() + 1),
            needed: 0,
        };
        for &step in program {
            let follow =
                |x: u8, op, scalar| plan.follow(x, op, scalar, uses[usize::from(x)] == 1, regroup);
            let node = match step {
                Step::Load(0) if in_place => Node::Sum,
                Step::Load(number) => {
                    source(&operands[usize::from(number) - usize::from(in_place)], len)
                }
                Step::Const(value) => Node::Scalar([value; GROUP]),
                Step::Unary(Unary::Relu, x) => {
                    follow(x, Binary::Max, 0.0).unwrap_or(Node::Unary(Unary::Relu, x))
                }
                Step::Unary(Unary::Neg, x) => {
                    follow(x, Binary::Mul, -1.0).unwrap_or(Node::Unary(Unary::Neg, x))
                }
                Step::Unary(op, x) => Node::Unary(op, x),
                Step::Binary(op, a, b) => plan.binary(op, a, b, &uses, regroup),
                Step::Select(condition, a, b) => Node::Select(condition, a, b),
            };
            plan.nodes.push(node);
        }
        if regroup {
            (0..program.len()).for_each(|position| plan.gate(position, &uses));
        }
        if matches!(program.last(), Some(Step::Load(_) | Step::Const(_))) {
            plan.nodes.push(Node::Affine(
                program.len() as u8 - 1,
                None,
                Affine::IDENTITY,
            ));
        }
        plan.needed = 1 << (plan.nodes.len() - 1);
        for (position, node) in plan.nodes.iter().enumerate().rev() {
            if plan.needed >> position & 1 == 1 {
                node.inputs()
                    .into_iter()
                    .flatten()
                    .for_each(|input| plan.needed |= 1 << input);
            }
        }
        plan
    }

    fn binary(&self, op: Binary, a: u8, b: u8, uses: &[u8], regroup: bool) -> Node<'a> {
        let scalar = |at: u8| {
            if let Node::Scalar(values) = &self.nodes[usize::from(at)] {
                Some(values[0])
            } else {
                None
            }
        };
        let with_scalar = match (op, scalar(a), scalar(b)) {
            (Binary::Pow, _, Some(2.0)) => {
                return Node::Affine(a, Some((Binary::Mul, a)), Affine::IDENTITY);
            }
            (_, _, Some(value)) => Some((a, value)),
            (Binary::Add | Binary::Mul | Binary::Max | Binary::Min, Some(value), _) => {
                Some((b, value))
            }
            _ => None,
        };
        let followed = with_scalar
            .and_then(|(x, value)| self.follow(x, op, value, uses[usize::from(x)] == 1, regroup));
        followed.unwrap_or(match op {
            Binary::Add | Binary::Mul => Node::Affine(a, Some((op, b)), Affine::IDENTITY),
            _ => Node::Binary(op, a, b),
        })
    }

    /// `x op scalar` as an affine node, which takes over the node of `x` if nothing else reads that.
    fn follow(
        &self,
        x: u8,
        op: Binary,
        scalar: f32,
        only_use: bool,
        regroup: bool,
    ) -> Option<Node<'a>> {
        if let Node::Affine(first, second, affine) = self.nodes[usize::from(x)]
            && only_use
            && let Some(affine) = affine.then(op, scalar, regroup)
        {
            return Some(Node::Affine(first, second, affine));
        }
        Some(Node::Affine(
            x,
            None,
            Affine::IDENTITY.then(op, scalar, regroup)?,
        ))
    }

    /// Makes one pass of a value times an affine function of itself, with what comes before and after.
    fn gate(&mut self, position: usize, uses: &[u8]) {
        let Node::Affine(a, Some((Binary::Mul, b)), after) = self.nodes[position] else {
            return;
        };
        let (y, factor) = (a.min(b), usize::from(a.max(b)));
        let Node::Affine(input, None, gate) = self.nodes[factor] else {
            return;
        };
        if input != y || uses[factor] != 1 || !after.is_unclamped() {
            return;
        }
        let (x, before) = match self.nodes[usize::from(y)] {
            Node::Affine(x, None, before) if uses[usize::from(y)] == 2 && before.is_unclamped() => {
                (x, before)
            }
            _ => (y, Affine::IDENTITY),
        };

        self.nodes[position] = Node::Gated(x, [before, gate, after]);
    }

    /// Runs on a range, and on as many more as make `count`, each `pitch` further on.
    ///
    /// # Safety
    /// `out` must be a result of the planned length. The ranges must lie in it and be this thread's alone, and for a
    /// plan that works in place they must be written already.
    #[inline(never)]
    pub unsafe fn run(&self, out: Out, first: Range<usize>, [count, pitch]: [usize; 2]) {
        // Native code touches each page of so large a frame on entry, which costs as much as a short pass.
        #[repr(align(64))]
        struct Slots(MaybeUninit<[[f32; CHUNK]; MAX_STEPS + 1]>);
        let mut slots = Slots(MaybeUninit::uninit());
        let slots = slots.0.as_mut_ptr().cast::<f32>();
        for range in (0..count).map(|index| first.start + index * pitch..first.end + index * pitch)
        {
            let whole = range.end - range.len() % GROUP;
            // SAFETY: the chunks cover the range.
            unsafe {
                for start in (range.start..whole).step_by(CHUNK) {
                    self.chunk(slots, out.at(start), start, CHUNK.min(whole - start));
                }
                if whole < range.end {
                    self.chunk(slots, out.at(whole), whole, range.end - whole);
                }
            }
        }
    }

    /// # Safety
    /// As `run`, with `out` pointing at element `start`. `len` is whole groups up to a chunk, or less than a group.
    /// `slots` has room for a chunk for each node.
    #[inline(never)]
    unsafe fn chunk(&self, slots: *mut f32, out: *mut f32, start: usize, len: usize) {
        let mut values = [const { MaybeUninit::<Input>::uninit() }; MAX_STEPS + 1];
        // Passes work on whole groups, so less than one goes through zero-padded copies.
        let (short, padded) = (len < GROUP, len.max(GROUP));
        // SAFETY: each node has a slot of its own, and reads only needed nodes before it. Operands are
        // as long as the result, and a periodic one holds a chunk beyond any position in its period.
        unsafe {
            let (mut slot, mut left) = (slots, self.needed);
            while left != 0 {
                let position = left.trailing_zeros() as usize;
                let node = &self.nodes[position];
                (slot, left) = (slots.add(position * CHUNK), left & (left - 1));
                let to = if left == 0 && !short { out } else { slot };
                let value = |at: u8| values[usize::from(at)].assume_init();
                if short {
                    slot.cast::<[f32; GROUP]>().write([0.0; GROUP]);
                }
                let borrow = |from: *const f32| {
                    if short {
                        slot.copy_from_nonoverlapping(from, len);
                    }
                    Input::vectors(if short { slot } else { from })
                };
                let mut result = Input::vectors(to);
                match *node {
                    Node::Sum => result = borrow(out),
                    Node::Scalar(ref group) => result = Input::repeated(group),
                    Node::Dense(all) => result = borrow(all.as_ptr().add(start)),
                    Node::Periodic(ref all, period) => {
                        result = Input::vectors(all.as_ptr().add(start % period))
                    }
                    Node::Gathered(ref view) => view.gather(start, len, slot),
                    Node::Affine(x, other, affine) => {
                        passes::affine(
                            value(x),
                            other.map(|(op, y)| (op, value(y))),
                            affine,
                            to,
                            padded,
                        );
                    }
                    Node::Gated(x, ref stages) => passes::gated(value(x), stages, to, padded),
                    Node::Unary(op, x) => passes::unary(op, value(x), to, padded),
                    Node::Binary(op, a, b) => passes::binary(op, value(a), value(b), to, padded),
                    Node::Select(condition, a, b) => {
                        passes::select([condition, a, b].map(value), to, padded)
                    }
                }
                values[position].write(result);
            }
            if short {
                out.copy_from_nonoverlapping(slot, len);
            }
        }
    }
}
