//! Tensors that grow from run to run, as a decoder's cache does.
//!
//! A cache lies in a buffer with room to spare, and its growing axis is the outermost there. What is appended to the
//! longest tensor of a buffer goes behind it, and changes no other.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use super::Value;
use crate::backend::View;

/// A buffer's size and use, in *rows*: the slices along the growing axis.
pub(crate) struct Room {
    pub axis: usize,
    pub capacity: usize,
    pub filled: Cell<usize>,
}

/// Stands for one tensor's elements. Any other view of them has none.
#[derive(Default)]
pub(crate) struct Lineage {
    room: Option<Rc<Room>>,
    /// Of the tensor whose rows this one begins with.
    past: Weak<Lineage>,
}

impl Value {
    /// The first rows of a room, which begin with those of `past`.
    pub(crate) fn grown(view: View, room: Rc<Room>, past: &Self) -> Self {
        let grows_alike = past.room().is_none_or(|own| own.axis == room.axis);
        let past_lineage = past.0.lineage.as_ref().filter(|_| grows_alike);
        let lineage = Lineage {
            room: Some(room),
            past: past_lineage.map(Rc::downgrade).unwrap_or_default(),
        };
        Self::from_view(past.dtype(), view).with_lineage(lineage)
    }

    /// The same float32 tensor. What a run appends to it gets room to grow, and `added_to` recognises the result.
    pub fn traced(self) -> Self {
        self.with_lineage(Lineage::default())
    }

    fn with_lineage(mut self, lineage: Lineage) -> Self {
        Rc::make_mut(&mut self.0).lineage = Some(Rc::new(lineage));
        self
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.0.lineage.is_some()
    }

    pub(crate) fn room(&self) -> Option<&Rc<Room>> {
        self.0.lineage.as_ref()?.room.as_ref()
    }

    /// The axis along which it can grow in place, if it is a cache.
    pub fn growing_axis(&self) -> Option<usize> {
        Some(self.room()?.axis)
    }

    /// The rows that follow those of `past`, if this is known to begin with them. They are empty if it is `past`.
    pub fn added_to(&self, past: &Self) -> Option<Self> {
        let (own, of_past) = (self.0.lineage.as_ref()?, past.0.lineage.as_ref()?);
        if Rc::ptr_eq(own, of_past) {
            return Some(Self::empty(self.dtype(), &[0]));
        }
        let axis = self.growing_axis()?;
        (own.past.as_ptr() == Rc::as_ptr(of_past)).then(|| {
            let kept = past.dims()[axis];
            self.with_layout(self.layout().slice(axis, kept, self.dims()[axis] - kept, 1))
        })
    }
}
