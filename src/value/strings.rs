//! Strings. Inside a run, an element of a string tensor is a 32-bit *handle*: where its text lies in a table. So every
//! call that only moves elements moves strings too. Outside a run, a tensor is *packed*, and holds the texts.

use std::rc::Rc;

use onnx_kiln_onnx::{Dtype, strings};

use super::Value;
use crate::error::ensure;
use crate::memory::MAX_BYTES;
use crate::{Error, ErrorKind, Result};

/// In the form of `onnx_kiln_onnx::strings`.
struct PackedStrings(Vec<u8>);

impl Value {
    /// `packed` holds one string for each element.
    pub fn from_packed_strings(dims: &[usize], packed: Vec<u8>) -> Self {
        Self::from_object(Dtype::STRING, dims, PackedStrings(packed))
    }

    pub(crate) fn packed_strings(&self) -> Option<&[u8]> {
        self.object().map(|PackedStrings(bytes)| &bytes[..])
    }
}

/// The table. Zeros, which pad tensors and warm a model up, are handles of the empty string.
#[derive(Clone)]
pub(crate) struct Strings {
    /// Those of the load, which all runs share.
    constant: Rc<Vec<u8>>,
    /// Their handles go on where the constant ones end.
    added: Vec<u8>,
}

impl Default for Strings {
    fn default() -> Self {
        Self {
            constant: Rc::default(),
            added: vec![0; strings::LENGTH_BYTES],
        }
    }
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        LimitExceeded,
        "the strings are past the limit of 2 GiB."
    );
    Ok(())
}

fn reserve(packed: &mut Vec<u8>, bytes: usize) -> Result<()> {
    let full = |_| {
        Error::new(
            ErrorKind::OutOfMemory,
            "There is no memory left for strings.",
        )
    };
    packed.try_reserve(bytes).map_err(full)
}

/// The elements of a tensor that a call is making.
#[derive(Default)]
pub(crate) struct NewStrings(Vec<u8>);

impl NewStrings {
    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        let size = strings::LENGTH_BYTES + text.len();
        check_size(self.0.len().saturating_add(size))?;
        reserve(&mut self.0, size)?;
        strings::push(&mut self.0, text);
        Ok(())
    }

    pub fn add_to(self, table: &mut Strings, dims: &[usize]) -> Result<Value> {
        table.add(dims, &self.0)
    }
}

impl Strings {
    /// Makes the table of a finished load cheap to clone.
    pub fn into_constant(self) -> Self {
        Self {
            constant: Rc::new(self.added),
            added: Vec::new(),
        }
    }

    /// Gives the handles of packed strings, one for each element.
    pub fn add(&mut self, dims: &[usize], packed: &[u8]) -> Result<Value> {
        let mut handle = self.constant.len() + self.added.len();
        check_size(handle + packed.len())?;
        reserve(&mut self.added, packed.len())?;
        self.added.extend_from_slice(packed);

        let mut handles = Vec::new();
        for string in strings::unpack(packed) {
            handles.extend_from_slice(&(handle as u32).to_le_bytes());
            handle += strings::LENGTH_BYTES + string.len();
        }
        Ok(Value::from_bytes(Dtype::STRING, dims, handles))
    }

    /// Turns a packed tensor into handles, and leaves any other as it is.
    pub fn adopt(&mut self, value: Value) -> Result<Value> {
        match value.packed_strings() {
            Some(packed) => self.add(value.dims(), packed),
            None => Ok(value),
        }
    }

    fn get(&self, handle: usize) -> &[u8] {
        let packed = match handle.checked_sub(self.constant.len()) {
            Some(offset) => self.added.get(offset..),
            None => self.constant.get(handle..),
        };
        let found = packed.and_then(strings::split_first);
        found.map_or(&[], |(string, _)| string)
    }

    /// The texts of a tensor of handles, in row-major order.
    pub fn texts<'a>(&'a self, handles: &'a Value) -> impl Iterator<Item = &'a [u8]> {
        handles.integers().map(|handle| self.get(handle as usize))
    }

    /// The reverse of `adopt`.
    pub fn pack(&self, value: Value) -> Result<Value> {
        if value.dtype() != Dtype::STRING {
            return Ok(value);
        }
        let mut packed = NewStrings::default();
        for text in self.texts(&value) {
            packed.push(text)?;
        }
        Ok(Value::from_packed_strings(value.dims(), packed.0))
    }
}
