//! Looks elements up among a list of keys, which are strings or numbers.

use onnx_kiln_plan::{Dtype, RepeatedKey, call};

use super::{pack, unpack};
use crate::error::bail;
use crate::memory::{byte_count, zeroed, zeroed_tensor};
use crate::ops::{Inputs, Run};
use crate::value::Strings;
use crate::{Context, Result, Value};

/// A run looks up every element, so the hash is a quick one.
pub type Table<K> = std::collections::HashMap<K, usize, foldhash::fast::RandomState>;

/// Equal when the elements are, and for any two NaNs.
#[derive(Clone, Copy, PartialEq)]
pub enum Key<'a> {
    Number(u64),
    Text(&'a [u8]),
}

/// A number for each of some keys.
#[derive(Default)]
pub struct Numbering {
    of_numbers: Table<u64>,
    of_texts: Table<Vec<u8>>,
}

impl Numbering {
    pub fn len(&self) -> usize {
        self.of_numbers.len() + self.of_texts.len()
    }

    pub fn get(&self, key: Key<'_>) -> Option<usize> {
        match key {
            Key::Number(bits) => self.of_numbers.get(&bits).copied(),
            Key::Text(bytes) => self.of_texts.get(bytes).copied(),
        }
    }

    pub fn insert(&mut self, key: Key<'_>, number: usize) {
        match key {
            Key::Number(bits) => self.of_numbers.insert(bits, number),
            Key::Text(bytes) => self.of_texts.insert(bytes.to_vec(), number),
        };
    }
}

fn float_key<'a>(number: f64) -> Key<'a> {
    // Adding zero takes the sign from a negative one.
    let canonical = if number.is_nan() {
        f64::NAN
    } else {
        number + 0.0
    };
    Key::Number(canonical.to_bits())
}

pub fn keys_of<'a>(
    strings: &'a Strings,
    data: &'a Value,
) -> Box<dyn Iterator<Item = Key<'a>> + 'a> {
    match data.dtype() {
        Dtype::STRING => Box::new(strings.texts(data).map(Key::Text)),
        dtype if dtype.is_float() => Box::new(data.floats().map(float_key)),
        _ => Box::new(
            data.ints()
                .into_iter()
                .map(|number| Key::Number(number as u64)),
        ),
    }
}

struct Keys {
    positions: Numbering,
    /// With those that are repeated.
    count: usize,
}

impl Run for call::PackKeys {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let mut positions = Numbering::default();
        let is_float = inputs.keys.dtype().is_float();
        for (position, key) in keys_of(&cx.strings.borrow(), &inputs.keys).enumerate() {
            let is_never_found = is_float && !self.finds_nan && key == float_key(f64::NAN);
            let counts = self.repeated == RepeatedKey::Last || positions.get(key).is_none();
            if counts && !is_never_found {
                positions.insert(key, position);
            }
        }
        let count = inputs.keys.len();
        Ok(pack(Keys { positions, count }))
    }
}

impl Run for call::FindKeys {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let Keys { positions, count } = unpack(&inputs.keys);
        let strings = cx.strings.borrow();
        let data = &inputs.data;
        let mut found: Vec<i64> = zeroed_tensor(Dtype::I64, data.dims())?;
        for (position, key) in found.iter_mut().zip(keys_of(&strings, data)) {
            *position = positions.get(key).unwrap_or(*count) as i64;
        }
        Ok(Value::from_vec(Dtype::I64, data.dims(), found))
    }
}

/// An element of strings or of integers, for a message.
fn describe(key: Key<'_>) -> String {
    match key {
        Key::Text(bytes) => format!("'{:.80}'", String::from_utf8_lossy(bytes)),
        Key::Number(bits) => (bits as i64).to_string(),
    }
}

impl Run for call::MarkKeys {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let Keys { positions, count } = unpack(&inputs.keys);
        let data = &inputs.data;
        let dims = [data.dims(), &[*count]].concat();
        let mut bytes: Vec<u8> = zeroed(byte_count(Dtype::F32, &dims)?)?;
        let (marks, _) = bytes.as_chunks_mut();
        for (row, key) in keys_of(&cx.strings.borrow(), data).enumerate() {
            match positions.get(key) {
                Some(position) => marks[row * count + position] = 1_f32.to_le_bytes(),
                // A warm-up goes on to the rest of the model.
                None if self.allows_unknown || cx.is_trial => {}
                None => bail!(
                    InvalidValue,
                    "{} is none of its {count} categories.",
                    describe(key)
                ),
            }
        }
        Ok(Value::from_bytes(Dtype::F32, &dims, bytes))
    }
}
