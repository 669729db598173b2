//! Looks elements up among a list of keys, which are strings or numbers.

use onnx_kiln_plan::{Dtype, RepeatedKey, call};

use super::{pack, unpack};
use crate::error::bail;
use crate::memory::{byte_count, zeroed};
use crate::ops::{Inputs, Run};
use crate::value::Strings;
use crate::{Context, Result, Value};

/// A run looks up every element, so the hash is a quick one.
pub type Table<K> = std::collections::HashMap<K, usize, foldhash::fast::RandomState>;

/// Has bytes that are equal when the elements are, and for any two NaNs.
pub enum Key<'a> {
    Number([u8; 8]),
    Text(&'a [u8]),
}

impl Key<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Number(bytes) => bytes,
            Self::Text(bytes) => bytes,
        }
    }
}

fn float_key<'a>(number: f64) -> Key<'a> {
    // Adding zero takes the sign from a negative one.
    let canonical = if number.is_nan() {
        f64::NAN
    } else {
        number + 0.0
    };
    Key::Number(canonical.to_le_bytes())
}

pub fn keys_of<'a>(
    strings: &'a Strings,
    data: &'a Value,
) -> Box<dyn Iterator<Item = Key<'a>> + 'a> {
    match data.dtype() {
        Dtype::STRING => Box::new(strings.texts(data).map(Key::Text)),
        dtype if dtype.is_float() => Box::new(data.floats().map(float_key)),
        _ => Box::new(
            data.integers()
                .map(|number| Key::Number((number as i64).to_le_bytes())),
        ),
    }
}

struct Keys {
    positions: Table<Vec<u8>>,
    /// With those that are repeated.
    count: usize,
}

impl Run for call::PackKeys {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let mut positions = Table::default();
        for (position, key) in keys_of(&cx.strings.borrow(), &inputs.keys).enumerate() {
            if self.repeated == RepeatedKey::Last || !positions.contains_key(key.bytes()) {
                positions.insert(key.bytes().to_vec(), position);
            }
        }
        if inputs.keys.dtype().is_float() && !self.finds_nan {
            positions.remove(float_key(f64::NAN).bytes());
        }
        let count = inputs.keys.len();
        Ok(pack(Keys { positions, count }))
    }
}

impl Run for call::FindKeys {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let Keys { positions, count } = unpack(&inputs.keys);
        let strings = cx.strings.borrow();
        let position = |key: Key| *positions.get(key.bytes()).unwrap_or(count) as i128;
        let found = keys_of(&strings, &inputs.data).map(position);
        Value::from_integers(Dtype::I64, inputs.data.dims(), found)
    }
}

/// An element of strings or of integers, for a message.
fn describe(data: &Value, position: usize, key: &[u8]) -> String {
    match data.dtype() {
        Dtype::STRING => format!("'{:.80}'", String::from_utf8_lossy(key)),
        _ => data
            .integers()
            .nth(position)
            .unwrap_or_default()
            .to_string(),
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
            match positions.get(key.bytes()) {
                Some(position) => marks[row * count + position] = 1_f32.to_le_bytes(),
                // A warm-up goes on to the rest of the model.
                None if self.allows_unknown || cx.is_trial => {}
                None => bail!(
                    InvalidValue,
                    "{} is none of its {count} categories.",
                    describe(data, row, key.bytes())
                ),
            }
        }
        Ok(Value::from_bytes(Dtype::F32, &dims, bytes))
    }
}
