//! Element types, and their form in JSON.

use half::f16;
use onnx_kiln_onnx::strings;

/// JSON has no such numbers, so they are strings, as in protobuf's JSON.
const NAN: &str = "\"NaN\"";
const INFINITY: &str = "\"Infinity\"";
const MINUS_INFINITY: &str = "\"-Infinity\"";

pub struct Datatype {
    pub name: &'static str,
    /// What a host calls it.
    pub host_name: &'static str,
    /// Of one element. `None` for strings, which are packed with their lengths.
    pub bytes: Option<usize>,
    /// The length of the longest JSON for one element, with its comma; or for one byte of packed strings.
    pub text_bytes: usize,
    /// Appends the element that this JSON stands for, if the type holds it.
    pub parse: fn(&str, &mut Vec<u8>) -> Option<()>,
    pub print: fn(&[u8], &mut Vec<u8>),
}

macro_rules! integer {
    ($name:literal, $host_name:literal, $type:ty) => {
        Datatype {
            name: $name,
            host_name: $host_name,
            bytes: Some(size_of::<$type>()),
            text_bytes: <$type>::MAX.ilog10() as usize + 3,
            parse: |text, to| {
                <$type>::try_from(whole(text)?)
                    .ok()
                    .map(|value| to.extend(value.to_le_bytes()))
            },
            print: |bytes, to| print(<$type>::from_le_bytes(array(bytes)), to),
        }
    };
}

macro_rules! float {
    ($name:literal, $host_name:literal, $type:ty, printed as $wide:ty, $text_bytes:literal) => {
        Datatype {
            name: $name,
            host_name: $host_name,
            bytes: Some(size_of::<$type>()),
            text_bytes: $text_bytes,
            parse: |text, to| {
                let value = match text {
                    NAN => <$type>::NAN,
                    INFINITY => <$type>::INFINITY,
                    MINUS_INFINITY => <$type>::NEG_INFINITY,
                    _ => text
                        .parse::<$type>()
                        .ok()
                        .filter(|value| value.is_finite())?,
                };
                to.extend(value.to_le_bytes());
                Some(())
            },
            print: |bytes, to| match <$wide>::from(<$type>::from_le_bytes(array(bytes))) {
                value if value.is_nan() => to.extend(NAN.bytes()),
                <$wide>::INFINITY => to.extend(INFINITY.bytes()),
                <$wide>::NEG_INFINITY => to.extend(MINUS_INFINITY.bytes()),
                value => print(value, to),
            },
        }
    };
}

pub static DATATYPES: [Datatype; 13] = [
    Datatype {
        name: "BOOL",
        host_name: "bool",
        bytes: Some(1),
        text_bytes: 6,
        parse: |text, to| text.parse::<bool>().ok().map(|value| to.push(value.into())),
        print: |bytes, to| print(bytes[0] != 0, to),
    },
    integer!("UINT8", "uint8", u8),
    integer!("UINT16", "uint16", u16),
    integer!("UINT32", "uint32", u32),
    integer!("UINT64", "uint64", u64),
    integer!("INT8", "int8", i8),
    integer!("INT16", "int16", i16),
    integer!("INT32", "int32", i32),
    integer!("INT64", "int64", i64),
    float!("FP16", "float16", f16, printed as f32, 18),
    float!("FP32", "float32", f32, printed as f32, 18),
    float!("FP64", "float64", f64, printed as f64, 26),
    Datatype {
        name: "BYTES",
        host_name: "string",
        bytes: None,
        text_bytes: r"\u0000".len(),
        parse: |text, to| {
            let string: String = serde_json::from_str(text).ok()?;
            strings::push(to, string.as_bytes());
            Some(())
        },
        print: |bytes, to| print(String::from_utf8_lossy(bytes), to),
    },
];

impl Datatype {
    pub fn named(name: &str) -> Option<&'static Self> {
        DATATYPES.iter().find(|datatype| datatype.name == name)
    }

    pub fn of_host(name: &str) -> Option<&'static Self> {
        DATATYPES.iter().find(|datatype| datatype.host_name == name)
    }

    /// The elements of a tensor's bytes, as `print` takes them.
    pub fn split<'a>(&self, bytes: &'a [u8]) -> Box<dyn Iterator<Item = &'a [u8]> + 'a> {
        match self.bytes {
            Some(each) => Box::new(bytes.chunks_exact(each)),
            None => Box::new(strings::unpack(bytes)),
        }
    }

    /// The most bytes that `count` elements take, when their JSON has this length.
    pub fn most_bytes(&self, count: u64, json_bytes: usize) -> u64 {
        match self.bytes {
            Some(each) => count * each as u64,
            None => count * strings::LENGTH_BYTES as u64 + json_bytes as u64,
        }
    }
}

/// Some writers put a point or an exponent in a whole number. From 2⁵³ on, that form may have lost digits.
fn whole(text: &str) -> Option<i128> {
    let is_exact =
        |value: &f64| value.fract() == 0.0 && value.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64;
    text.parse().ok().or_else(|| {
        text.parse()
            .ok()
            .filter(is_exact)
            .map(|value| value as i128)
    })
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("one element")
}

fn print(value: impl serde::Serialize, to: &mut Vec<u8>) {
    serde_json::to_writer(to, &value).expect("a Vec takes any element");
}
