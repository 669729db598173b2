//! What is known of the parts that SplitToSequence gives.

use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::operators::shape::{pick, split_part};

#[derive(Clone, Copy)]
pub struct Splitting<'g> {
    pub data: Value<'g>,
    /// May be absent.
    pub split: Value<'g>,
    pub axis: i64,
    pub keep_dims: bool,
}

enum Parts {
    /// All have this size, but for a smaller last one.
    Equal(i64),
    /// A vector has the sizes of this many.
    Sized(Dim),
    Unknown,
}

impl<'g> Splitting<'g> {
    /// The one that gives this sequence.
    pub fn of(sequence: Value<'g>) -> Option<Self> {
        let (call::SplitToSequence { axis, keep_dims }, inputs) = sequence.as_call()?;
        let inputs::SplitToSequence { data, split } = inputs;
        Some(Self {
            data,
            split,
            axis,
            keep_dims,
        })
    }

    fn parts(self) -> Parts {
        if self.split.is_absent() {
            return Parts::Equal(1);
        }
        match (self.split.rank(), self.split.ints().as_deref()) {
            (Some(0), Some(&[size])) if size > 0 => Parts::Equal(size),
            (Some(1), _) => Parts::Sized(self.split.dim(0)),
            _ => Parts::Unknown,
        }
    }

    fn length(self) -> Dim {
        let total = self.data.dim(self.axis);
        match self.parts() {
            Parts::Equal(1) => total,
            Parts::Equal(size) => {
                total.map(|total| Some(total / size + i64::from(total % size != 0)))
            }
            Parts::Sized(count) => count,
            Parts::Unknown => Dim::Unknown,
        }
    }

    /// What holds for every part.
    fn part_dims(self) -> Option<Vec<Dim>> {
        let Self { data, axis, .. } = self;
        match self.parts() {
            Parts::Equal(1) if !self.keep_dims => {
                let mut dims = data.dims()?;
                dims.remove(data.axis(axis)?);
                Some(dims)
            }
            Parts::Equal(1) => data.with_dim(axis, Dim::ONE),
            Parts::Equal(size) => {
                let size = data
                    .dim(axis)
                    .map(|total| (total % size == 0).then_some(size));
                data.with_dim(axis, size)
            }
            Parts::Unknown if !self.keep_dims => None,
            Parts::Sized(_) | Parts::Unknown => data.with_dim(axis, Dim::Unknown),
        }
    }

    pub fn sequence(self) -> Value<'g> {
        let Self {
            data,
            split,
            axis,
            keep_dims,
        } = self;
        let fact = Fact::new(data.dtype(), self.part_dims()).sequence_of(self.length());
        data.graph.call(
            call::SplitToSequence { axis, keep_dims },
            inputs::SplitToSequence { data, split },
            fact,
        )
    }

    /// The part at a position that is known to be in range, without the sequence.
    pub fn part(self, position: usize) -> Option<Value<'g>> {
        let Self {
            data, split, axis, ..
        } = self;
        match self.parts() {
            Parts::Equal(1) if !self.keep_dims => Some(pick(data, axis, position as i64)),
            Parts::Equal(size) => {
                let start = position as i64 * size;
                Some(data.slice(axis, start, start.saturating_add(size)))
            }
            Parts::Sized(count) => {
                let count = usize::try_from(count.known()?).ok()?;
                Some(split_part(data, split, axis, position, count))
            }
            Parts::Unknown => None,
        }
    }
}
