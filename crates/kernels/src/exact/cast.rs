//! Converts between all types. Few pairs have a loop of their own, and the others go through a type that loses nothing.

use onnx_kiln_plan::Dtype;

use super::chunk::{CHUNK_BYTES, Chunk, Slot, held, keep_rolled};
use super::{count_in, half, width};
use crate::parallel::{self, TOUCH};
use crate::{Bytes, Result};

/// The elements of a chunk, whatever type they pass through.
const PART: usize = CHUNK_BYTES / size_of::<u64>();

/// Added to a whole number of less than 2²² in size, this leaves it in the low bits. LLVM has no vector form of `as`.
const ROUNDER: f32 = (3 << 22) as f32;

/// Converts as ONNX's Cast does. An integer wraps around. A float is cut towards zero, and then wraps around as an
/// int64 would; past that range it stays at the end, and NaN is zero.
pub fn cast(elements: &[u8], from: Dtype, to: Dtype) -> Result<Bytes> {
    let len = count_in(elements, from);
    assert!(to.is_wire(), "a cast to a type that has no elements");
    // SAFETY: the ranges are disjoint and cover both arrays.
    unsafe {
        let (result, out) = Bytes::uninit(len, width(to))?;
        parallel::for_ranges(len.div_ceil(PART), PART * TOUCH / 2, &|parts| {
            let (start, end) = (parts.start * PART, len.min(parts.end * PART));
            let input = elements.as_ptr().add(start * width(from));
            convert(input, from, out.byte(start * width(to)), to, end - start);
            Ok(())
        })?;
        Ok(result)
    }
}

/// Each byte's entry of a table.
pub fn look_up(bytes: &[u8], table: &[u8; 256]) -> Result<Bytes> {
    // SAFETY: the ranges are disjoint and cover both arrays.
    unsafe {
        let (result, out) = Bytes::uninit(bytes.len(), 1)?;
        parallel::for_ranges(bytes.len(), TOUCH / 2, &|range| {
            let chunk = Chunk {
                inputs: [bytes.as_ptr().add(range.start); 3],
                out: out.byte(range.start),
                len: range.len(),
            };
            chunk.map(|byte: u8| {
                keep_rolled();
                table[usize::from(byte)]
            });
            Ok(())
        })?;
        Ok(result)
    }
}

/// Each byte that is not zero becomes one.
pub fn make_truth_values(bytes: &mut [u8]) {
    let one = held(1);
    for part in bytes.chunks_mut(CHUNK_BYTES) {
        clamp(part, one);
    }
}

#[inline(never)]
fn clamp(bytes: &mut [u8], most: u8) {
    bytes.iter_mut().for_each(|byte| *byte = most.min(*byte));
}

/// # Safety
/// `len` elements must be readable at `input` and writable at `out`, aligned and apart.
pub(super) unsafe fn convert(input: *const u8, from: Dtype, out: *mut u8, to: Dtype, len: usize) {
    let mut slots = [Slot::uninit(), Slot::uninit()];
    let slots = slots.each_mut().map(|slot| slot.as_mut_ptr().cast::<u8>());
    for start in (0..len).step_by(PART) {
        let len = PART.min(len - start);
        // SAFETY: the caller's promise. A slot holds a part of any type, and each hop reads the one that it does not write.
        unsafe {
            let (mut input, mut dtype) = (input.add(start * width(from)), from);
            for &slot in slots.iter().cycle() {
                let next = next_type(dtype, to, || are_small(input, len));
                let chunk = Chunk {
                    inputs: [input; 3],
                    out: if next == to {
                        out.add(start * width(to))
                    } else {
                        slot
                    },
                    len,
                };
                hop(dtype, next, &chunk);
                if next == to {
                    break;
                }
                (input, dtype) = (slot, next);
            }
        }
    }
}

/// Whether all suit `ROUNDER`.
///
/// # Safety
/// `len` floats must be readable.
#[inline(never)]
unsafe fn are_small(floats: *const u8, len: usize) -> bool {
    // SAFETY: the caller's promise.
    let bits = unsafe { core::slice::from_raw_parts(floats.cast::<u32>(), len) };
    // Without their signs, floats are in the order of their bits, and NaN is last.
    let largest = bits.iter().fold(0, |largest, &x| (x << 1).max(largest));
    largest >> 1 < (ROUNDER / 3.0).to_bits()
}

/// The next type on the way. `are_small` says whether all of a float32 input are.
fn next_type(from: Dtype, to: Dtype, are_small: impl Fn() -> bool) -> Dtype {
    let to_integer = !to.is_float() && to != Dtype::BOOL;
    match from {
        _ if from == to => to,
        Dtype::F16 => Dtype::F32,
        Dtype::F32 | Dtype::F64 if to_integer && to != Dtype::U64 => {
            match from == Dtype::F32 && are_small() {
                true if width(to) == 1 => to,
                true => Dtype::I32,
                false => Dtype::I64,
            }
        }
        Dtype::F32 => to,
        Dtype::U32 if !to_integer => Dtype::I64,
        _ if to == Dtype::F16 && width(from) >= 4 => Dtype::F32,
        Dtype::F64 => to,
        // No integer but zero rounds to zero.
        _ if to == Dtype::BOOL && width(from) >= 4 => Dtype::F32,
        _ if to_integer && width(from) == width(to) => to,
        Dtype::U64 | Dtype::I64 if to_integer && width(to) < 4 => Dtype::I32,
        _ if width(from) >= 4 || to_integer && width(to) == 4 => to,
        _ => Dtype::I32,
    }
}

/// # Safety
/// See `Chunk`. `to` comes from `next_type`.
unsafe fn hop(from: Dtype, to: Dtype, chunk: &Chunk) {
    // SAFETY: the caller's promise. `next_type` takes float32 to less than 64 bits only if it is small.
    unsafe {
        match (from, to) {
            _ if from == to => chunk.copy(width(to)),
            (Dtype::F16, _) => chunk.map(half::widen()),
            (Dtype::F32, Dtype::F16) => chunk.map(half::narrow()),
            (Dtype::F32, Dtype::F64) => chunk.map(|x: f32| f64::from(x)),
            (Dtype::F32, Dtype::BOOL) => chunk.map_to_bytes(|x: f32| u8::from(x != 0.0)),
            (Dtype::F32, Dtype::I32) => {
                let rounder = held(ROUNDER);
                chunk.map(move |x: f32| {
                    (x.trunc() + rounder)
                        .to_bits()
                        .wrapping_sub(rounder.to_bits())
                })
            }
            (Dtype::F32, Dtype::U8 | Dtype::I8) => {
                let rounder = held(ROUNDER);
                chunk.map_to_bytes(move |x: f32| (x.trunc() + rounder).to_bits() as u8)
            }
            (Dtype::F32, Dtype::U64) => chunk.map(|x: f32| x as u64),
            (Dtype::F32, _) => chunk.map(|x: f32| x as i64),
            (Dtype::F64, Dtype::F32) => chunk.map(|x: f64| x as f32),
            (Dtype::F64, Dtype::BOOL) => chunk.map(|x: f64| u8::from(x != 0.0)),
            (Dtype::F64, Dtype::U64) => chunk.map(|x: f64| x as u64),
            (Dtype::F64, _) => chunk.map(|x: f64| x as i64),
            (Dtype::I32, Dtype::F32) => chunk.map(|x: i32| x as f32),
            (Dtype::I32, Dtype::F64) => chunk.map(|x: i32| f64::from(x)),
            (Dtype::I64, Dtype::F32) => chunk.map(|x: i64| x as f32),
            (Dtype::I64, Dtype::F64) => chunk.map(|x: i64| x as f64),
            (Dtype::U64, Dtype::F32) => chunk.map(|x: u64| x as f32),
            (Dtype::U64, Dtype::F64) => chunk.map(|x: u64| x as f64),
            _ => resize(from, to, chunk),
        }
    }
}

/// Between integers. Unless their widths are equal, one has 32 bits.
///
/// # Safety
/// See `Chunk`.
unsafe fn resize(from: Dtype, to: Dtype, chunk: &Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        match (width(from), width(to), from.is_signed_integer()) {
            (1, 4, true) => chunk.map(|x: i8| i32::from(x)),
            (1, 4, false) => chunk.map(|x: u8| i32::from(x)),
            (2, 4, true) => chunk.map(|x: i16| i32::from(x)),
            (2, 4, false) => chunk.map(|x: u16| i32::from(x)),
            (4, 8, true) => chunk.map(|x: i32| i64::from(x)),
            (4, 8, false) => chunk.map(|x: u32| i64::from(x)),
            (4, 1, _) => chunk.map_to_bytes(|x: u32| x as u8),
            (4, 2, _) => chunk.map(|x: u32| x as u16),
            (8, 4, _) => chunk.map(|x: u64| x as u32),
            (from, to, _) => {
                assert!(from == to, "these types have no direct conversion");
                chunk.copy(to);
            }
        }
    }
}
