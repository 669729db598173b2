use std::fmt;

/// An element type, by its number in ONNX's `TensorProto.DataType`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Dtype(pub u8);

/// By number: the name on the wire, and the bits of one element. In a run, a string is a handle of its text.
const TYPES: [(&str, u8); 27] = [
    ("undefined", 0),
    ("float32", 32),
    ("uint8", 8),
    ("int8", 8),
    ("uint16", 16),
    ("int16", 16),
    ("int32", 32),
    ("int64", 64),
    ("string", 32),
    ("bool", 8),
    ("float16", 16),
    ("float64", 64),
    ("uint32", 32),
    ("uint64", 64),
    ("complex64", 64),
    ("complex128", 128),
    ("bfloat16", 16),
    ("float8e4m3fn", 8),
    ("float8e4m3fnuz", 8),
    ("float8e5m2", 8),
    ("float8e5m2fnuz", 8),
    ("uint4", 4),
    ("int4", 4),
    ("float4e2m1", 4),
    ("float8e8m0", 8),
    ("uint2", 2),
    ("int2", 2),
];

impl Dtype {
    /// Also the type of what is not a tensor: sequences, maps and optionals.
    pub const UNDEFINED: Self = Self(0);
    pub const F32: Self = Self(1);
    pub const U8: Self = Self(2);
    pub const I8: Self = Self(3);
    pub const U16: Self = Self(4);
    pub const I16: Self = Self(5);
    pub const I32: Self = Self(6);
    pub const I64: Self = Self(7);
    pub const STRING: Self = Self(8);
    pub const BOOL: Self = Self(9);
    pub const F16: Self = Self(10);
    pub const F64: Self = Self(11);
    pub const U32: Self = Self(12);
    pub const U64: Self = Self(13);
    pub const U4: Self = Self(21);
    pub const I4: Self = Self(22);
    pub const U2: Self = Self(25);
    pub const I2: Self = Self(26);

    pub fn from_number(number: i64) -> Self {
        u8::try_from(number)
            .ok()
            .filter(|&number| usize::from(number) < TYPES.len())
            .map_or(Self::UNDEFINED, Self)
    }

    /// The type of an input or output, by its name on the wire.
    pub fn from_wire(name: &str) -> Option<Self> {
        (0..TYPES.len() as u8)
            .map(Self)
            .find(|dtype| dtype.is_wire() && dtype.name() == name)
    }

    pub fn name(self) -> &'static str {
        TYPES[usize::from(self.0)].0
    }

    pub fn bits(self) -> usize {
        TYPES[usize::from(self.0)].1.into()
    }

    /// Whether tensors of this type can be inputs and outputs, and be computed with.
    pub fn is_wire(self) -> bool {
        matches!(self.0, 1..=13)
    }

    /// Whether several of these integers share a byte.
    pub fn is_narrow_integer(self) -> bool {
        matches!(self, Self::U4 | Self::I4 | Self::U2 | Self::I2)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(
            self,
            Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64
        )
    }

    /// Whether a device holds this type. Devices have float32 alone, and these types fit in it exactly.
    pub fn fits_device(self) -> bool {
        matches!(
            self,
            Self::F32 | Self::F16 | Self::BOOL | Self::U8 | Self::I8
        )
    }

    /// The smallest and largest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let values = if self == Self::BOOL {
            2
        } else {
            1_i128 << self.bits().min(64)
        };
        if self.is_signed_integer() {
            (-values / 2, values / 2 - 1)
        } else {
            (0, values - 1)
        }
    }

    /// The integer at a position of little-endian data of this type. A uint64 keeps its bits.
    pub fn integer_at(self, bytes: &[u8], at: usize) -> i64 {
        let bits = self.bits();
        let mut word = [0; 8];
        word[..bits.div_ceil(8)]
            .copy_from_slice(&bytes[(at as u64 * bits as u64 / 8) as usize..][..bits.div_ceil(8)]);
        let top = u64::from_le_bytes(word) >> (at % 8 * bits % 8) << (64 - bits);
        if self.is_signed_integer() {
            top as i64 >> (64 - bits)
        } else {
            (top >> (64 - bits)) as i64
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
