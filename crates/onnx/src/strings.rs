//! The elements of a string tensor as bytes: each is its length, in four little-endian bytes, and then its UTF-8.
//!
//! Slots, a native host's frames and the Open Inference Protocol's `BYTES` all have this form.

pub const LENGTH_BYTES: usize = size_of::<u32>();

/// No tensor, file or request is large enough for a length that does not fit.
pub fn push(packed: &mut Vec<u8>, string: &[u8]) {
    packed.extend_from_slice(&(string.len() as u32).to_le_bytes());
    packed.extend_from_slice(string);
}

pub fn pack(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut packed = Vec::new();
    for string in strings {
        push(&mut packed, string.as_ref());
    }
    packed
}

/// The first string and the bytes after it, unless they end inside it.
pub fn split_first(packed: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = packed.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

/// The strings, as far as they are whole.
pub fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let string;
        (string, packed) = split_first(packed)?;
        Some(string)
    })
}

/// How many strings there are, unless the bytes end inside one.
pub fn count(mut packed: &[u8]) -> Option<usize> {
    let mut count = 0;
    while !packed.is_empty() {
        (_, packed) = split_first(packed)?;
        count += 1;
    }
    Some(count)
}
