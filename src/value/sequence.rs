//! Sequences of tensors. The compiler sees to it that one never reaches a call that expects a tensor.

use std::cell::RefCell;
use std::rc::Rc;

use onnx_kiln_onnx::Dtype;

use super::{Storage, Value};
use crate::Layout;

/// The first `len` tensors of a list that it may share with other sequences. What is added behind them changes no
/// other sequence, so a loop appends without copying, even while an older state is still in use.
#[derive(Clone)]
pub(crate) struct Sequence {
    list: Rc<RefCell<Vec<Value>>>,
    len: usize,
}

impl Sequence {
    pub fn new(tensors: Vec<Value>) -> Self {
        Self {
            len: tensors.len(),
            list: Rc::new(RefCell::new(tensors)),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, position: usize) -> Value {
        self.list.borrow()[position].clone()
    }

    /// Copies the list only if it is shared.
    pub fn into_tensors(self) -> Vec<Value> {
        let mut tensors = match Rc::try_unwrap(self.list) {
            Ok(own) => own.into_inner(),
            Err(shared) => shared.borrow()[..self.len].to_vec(),
        };
        tensors.truncate(self.len);
        tensors
    }

    pub fn insert(mut self, position: usize, tensor: Value) -> Self {
        if position == self.len && position == self.list.borrow().len() {
            self.list.borrow_mut().push(tensor);
            self.len += 1;
            return self;
        }
        let mut tensors = self.into_tensors();
        tensors.insert(position, tensor);
        Self::new(tensors)
    }

    pub fn erase(mut self, position: usize) -> Self {
        if position + 1 == self.len && Rc::strong_count(&self.list) > 1 {
            self.len -= 1;
            return self;
        }
        let mut tensors = self.into_tensors();
        tensors.remove(position);
        Self::new(tensors)
    }
}

impl From<Sequence> for Value {
    fn from(sequence: Sequence) -> Self {
        let no_elements = Layout::contiguous(&[0]);
        Self::new(Dtype::F32, no_elements, Storage::Sequence(sequence))
    }
}

impl Value {
    pub(crate) fn into_sequence(self) -> Sequence {
        match self.storage() {
            Storage::Sequence(sequence) => sequence.clone(),
            _ => unreachable!("the compiler tells sequences from tensors"),
        }
    }
}
