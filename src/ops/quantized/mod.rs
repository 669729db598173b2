//! Calls on quantised tensors. Weights, scales and zero points are on the host until they are packed.

mod bits;
mod blocks;
mod bytes;
mod coded;
mod gguf;
mod narrow;

use std::borrow::Cow;

use super::*;

/// Scales or zero points, for the whole tensor or for each of `count`. An absent one is `default`.
fn spread(cx: &Context<'_>, x: &Value, count: usize, default: f64) -> Result<Vec<f32>> {
    let x = x.present().map_or_else(
        || filled(Dtype::F32, &[], default),
        |x| reshaped(cx, x, &[x.len()]),
    )?;
    Ok(broadcast(&x, &[count])?
        .floats()
        .map(|value| value as f32)
        .collect())
}

/// The elements in row-major order, copied only if they do not lie that way.
fn bytes_of(x: &Value) -> Result<Cow<'_, [u8]>> {
    if x.is_empty() || !x.layout().is_contiguous() {
        return Ok(x.to_bytes()?.into());
    }
    let start = x.layout().offset * x.width();
    Ok(x.buffer()[start..][..x.len() * x.width()].into())
}

/// One of the unsigned numbers of 1, 2, 4 or 8 bits that fill some bytes, from the low bits up.
#[inline]
fn code_at(bytes: &[u8], bits: usize, position: usize) -> u8 {
    let per_byte_log = 3 - bits.trailing_zeros();
    (bytes[position >> per_byte_log] >> (position % 8 * bits % 8)) & (u8::MAX >> (8 - bits))
}

/// Its place must hold zeros.
#[inline]
fn set_code(bytes: &mut [u8], bits: usize, position: usize, code: u8) {
    let per_byte_log = 3 - bits.trailing_zeros();
    bytes[position >> per_byte_log] |= code << (position % 8 * bits % 8);
}
