//! The numbers in a cache: floats, or integers of 8 or 4 bits with a scale.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Unary;

use crate::ir::Value;
use crate::lower::Site;
use crate::lower::operators::attention::heads::DEPTH;
use crate::lower::operators::shape::halves;

/// The axis that holds the two halves of a byte, while they are apart.
const NIBBLES: i64 = DEPTH + 1;
/// The half byte that stands for zero.
const NIBBLE_OF_ZERO: f64 = 8.0;

#[derive(Clone, Copy)]
pub enum Storage<'g> {
    Floats,
    Bytes {
        scale: Value<'g>,
    },
    /// Two to a byte, the first in the lower half.
    Nibbles {
        scale: Value<'g>,
    },
}

#[derive(Clone, Copy)]
enum QuantType {
    None,
    PerTensor,
    PerChannel,
}

const QUANT_TYPES: &[(&str, QuantType)] = &[
    ("NONE", QuantType::None),
    ("PER_TENSOR", QuantType::PerTensor),
    ("PER_CHANNEL", QuantType::PerChannel),
];

impl<'g> Storage<'g> {
    /// Takes the names of the attribute and the input that describe it.
    pub fn of(site: &Site<'_, 'g>, quant_type: &str, scale: &str) -> Result<Self, String> {
        let bit_width = site.int("kv_cache_bit_width");
        let scale = match site.choice(quant_type, QUANT_TYPES)? {
            QuantType::None => return Ok(Self::Floats),
            QuantType::PerTensor => site.float_input(scale)?.reshape(&[]),
            QuantType::PerChannel => {
                let heads = site.count("kv_num_heads")?;
                site.float_input(scale)?.reshape(&[heads, 1, -1])
            }
        };
        match bit_width {
            Some(8) => Ok(Self::Bytes { scale }),
            Some(4) => Ok(Self::Nibbles { scale }),
            _ => Err("its kv_cache_bit_width must be 4 or 8".into()),
        }
    }

    pub fn encode(self, x: Value<'g>) -> Value<'g> {
        match self {
            Self::Floats => x,
            Self::Bytes { scale } => (x / scale).round().clamp(-128.0, 127.0).retype(Dtype::I8),
            Self::Nibbles { scale } => {
                let nibbles = ((x / scale).round() + NIBBLE_OF_ZERO).clamp(0.0, 15.0);
                let [low, high] = halves(nibbles.reshape(&[0, 0, 0, -1, 2]), NIBBLES);
                (low + high * 16.0).squeeze(&[NIBBLES]).retype(Dtype::U8)
            }
        }
    }

    pub fn decode(self, stored: Value<'g>) -> Value<'g> {
        let numbers = stored.cast(Dtype::F32);
        match self {
            Self::Floats => numbers,
            Self::Bytes { scale } => numbers * scale,
            Self::Nibbles { scale } => {
                let bytes = numbers.unsqueeze(&[NIBBLES]);
                let high = (bytes / 16.0).unary(Unary::Floor);
                let nibbles = Value::concat(&[bytes - high * 16.0, high], NIBBLES);
                (nibbles.reshape(&[0, 0, 0, -1]) - NIBBLE_OF_ZERO) * scale
            }
        }
    }
}
