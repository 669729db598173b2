//! A frame is two little-endian lengths, of four and eight bytes, then that much JSON, then that many bytes of body.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const PREFIX_BYTES: usize = 12;

/// Far above any real message. A longer one means that something else wrote to the stream.
const MAX_JSON_BYTES: usize = 16 << 20;

/// All of a frame that comes before its body.
pub fn head(message: &impl Serialize, body_bytes: u64) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("messages are plain data");
    [
        &(json.len() as u32).to_le_bytes()[..],
        &body_bytes.to_le_bytes(),
        &json,
    ]
    .concat()
}

/// The lengths of a frame's JSON and of its body.
pub fn lengths(prefix: [u8; PREFIX_BYTES]) -> io::Result<(usize, u64)> {
    let [a, b, c, d, body @ ..] = prefix;
    match u32::from_le_bytes([a, b, c, d]) as usize {
        json @ ..=MAX_JSON_BYTES => Ok((json, u64::from_le_bytes(body))),
        json => Err(io::Error::other(format!(
            "a message of {json} bytes is past the limit of {MAX_JSON_BYTES}"
        ))),
    }
}

/// Reads up to a frame's body, and returns that body's length. A message of another shape leaves the stream in step.
pub fn read_head<T: DeserializeOwned>(
    from: &mut impl Read,
) -> io::Result<(serde_json::Result<T>, u64)> {
    let mut prefix = [0; PREFIX_BYTES];
    from.read_exact(&mut prefix)?;
    let (json_bytes, body_bytes) = lengths(prefix)?;
    let mut json = vec![0; json_bytes];
    from.read_exact(&mut json)?;
    Ok((serde_json::from_slice(&json), body_bytes))
}

pub fn write(to: &mut impl Write, message: &impl Serialize, body: &[&[u8]]) -> io::Result<()> {
    to.write_all(&head(
        message,
        body.iter().map(|part| part.len() as u64).sum(),
    ))?;
    body.iter().try_for_each(|part| to.write_all(part))?;
    to.flush()
}
