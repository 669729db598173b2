//! Calls that see the bits of a tensor: Pack, Unpack and BitCast.

use onnx_kiln_plan::Packing;

use super::*;
use crate::memory::zeroed;

/// Bits on their way between a row's bytes and its groups, oldest lowest. A group has at most 63.
#[derive(Default)]
struct BitQueue {
    bits: u128,
    len: usize,
}

impl BitQueue {
    fn push(&mut self, bits: u64, len: usize) {
        self.bits |= u128::from(bits) << self.len;
        self.len += len;
    }

    /// Zeros follow the last bit.
    fn pop(&mut self, len: usize) -> u64 {
        let bits = self.bits as u64 & ((1 << len) - 1);
        self.bits >>= len;
        self.len = self.len.saturating_sub(len);
        bits
    }
}

fn pack_row(packing: Packing, codes: &[u8], bytes: &mut [u8]) {
    let mut groups = codes.chunks(packing.group_size);
    let mut queue = BitQueue::default();
    for byte in bytes {
        while queue.len < 8
            && let Some(group) = groups.next()
        {
            let append_digit = |number: u64, &code: &u8| number * packing.radix + u64::from(code);
            queue.push(group.iter().rev().fold(0, append_digit), packing.width);
        }
        *byte = queue.pop(8) as u8;
    }
}

fn unpack_row(packing: Packing, bytes: &[u8], codes: &mut [u8]) {
    // Rows of an embedding table come this way in every run.
    if let Packing {
        radix: 4 | 16,
        group_size: 1,
        width,
    } = packing
    {
        let mut done = 0;
        if width == 4 {
            for (pair, byte) in codes.as_chunks_mut().0.iter_mut().zip(bytes) {
                *pair = [byte & 0xf, byte >> 4];
                done += 2;
            }
        }
        for (position, code) in codes.iter_mut().enumerate().skip(done) {
            *code = code_at(bytes, width, position);
        }
        return;
    }
    let mut bytes = bytes.iter();
    let mut queue = BitQueue::default();
    for group in codes.chunks_mut(packing.group_size) {
        while queue.len < packing.width
            && let Some(&byte) = bytes.next()
        {
            queue.push(byte.into(), 8);
        }
        let mut number = queue.pop(packing.width);
        for code in group {
            *code = (number % packing.radix) as u8;
            number /= packing.radix;
        }
    }
}

/// Turns the bytes of each row along an axis into those of `size` elements of `dtype`.
fn map_rows(
    x: &Value,
    axis: usize,
    dtype: Dtype,
    size: usize,
    convert_row: &dyn Fn(&[u8], &mut [u8]),
) -> Result<Value> {
    let (x, last) = (swap_with_last(x, axis), x.rank() - 1);
    let dims = with_size(x.dims(), last, size);
    let mut result: Vec<u8> = zeroed(byte_count(dtype, &dims)?)?;
    if !result.is_empty() {
        let source = bytes_of(&x)?;
        let rows = source.chunks_exact(x.dims()[last] * x.width());
        for (from, to) in rows.zip(result.chunks_exact_mut(size * (dtype.bits() / 8))) {
            convert_row(from, to);
        }
    }
    Ok(swap_with_last(
        &Value::from_bytes(dtype, &dims, result),
        axis,
    ))
}

impl Run for call::PackCodes {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackCodes { codes } = inputs;
        let Self { packing, axis, to } = *self;
        let axis = resolve_axis(axis, codes.rank())?;
        let largest = bytes_of(&codes)?.iter().copied().max().unwrap_or(0);
        ensure!(
            u64::from(largest) < packing.radix,
            InvalidValue,
            "the code {largest} is past the largest that can be packed, {}.",
            packing.radix - 1
        );
        let words = packing.words(codes.dims()[axis] as u64, to.bits());
        map_rows(&codes, axis, to, words as usize, &|codes, bytes| {
            pack_row(packing, codes, bytes)
        })
    }
}

impl Run for call::UnpackCodes {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::UnpackCodes { words, count } = inputs;
        let Self { packing, axis } = *self;
        let axis = resolve_axis(axis, words.rank())?;
        let (count, size) = (count.int()?, words.dims()[axis]);
        let fills_axis =
            |&count: &usize| packing.words(count as u64, words.dtype().bits()) == size as u64;
        let Some(count) = usize::try_from(count).ok().filter(fills_axis) else {
            bail!(
                ShapeMismatch,
                "{count} codes do not take the {size} words on axis {axis} of the shape {:?}.",
                words.dims()
            )
        };
        map_rows(&words, axis, Dtype::U8, count, &|bytes, codes| {
            unpack_row(packing, bytes, codes)
        })
    }
}

impl Run for call::BitCast {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let data = convert(&inputs.data, self.from)?;
        Value::from_bytes(self.to, data.dims(), data.to_bytes()?).widened()
    }
}
