//! Decodes the block formats of GGUF files. Each is a function from a block's bytes to one of its elements.

use half::f16;
use onnx_kiln_plan::Gguf;

use super::*;
use crate::memory::zeroed;

const IQ4_LEVELS: [i8; 16] = [
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
];

#[derive(Clone, Copy)]
struct Block<'a>(&'a [u8]);

impl Block<'_> {
    fn half(self, offset: usize) -> f32 {
        f16::from_le_bytes([self.0[offset], self.0[offset + 1]]).into()
    }

    fn signed(self, offset: usize) -> f32 {
        (self.0[offset] as i8).into()
    }

    /// One number of a field that begins at `offset`. Each run of `width` bytes holds as many neighbours in its lowest
    /// bits, the next ones in the bits above those, and so on.
    fn field(self, offset: usize, bits: usize, width: usize, at: usize) -> u8 {
        let (plane, planes_per_run) = (at / width, 8 / bits);
        let byte = &self.0[offset + plane / planes_per_run * width + at % width..];
        code_at(byte, bits, plane % planes_per_run)
    }

    /// Four bits from `offset + 4` on, under a fifth from the word at `offset`.
    fn five_bits(self, offset: usize, at: usize) -> f32 {
        (self.field(offset + 4, 4, 16, at) | self.field(offset, 1, 1, at) << 4).into()
    }

    /// Applies the 6-bit scale and minimum that Q4_K and Q5_K have for each 32 elements.
    fn scaled_by_group(self, code: u8, at: usize) -> f32 {
        let group = at / 32;
        let six_bits = |offset: usize, nibble: usize| match group.checked_sub(4) {
            None => self.0[offset + group] & 63,
            Some(late) => {
                code_at(&self.0[12 + late..], 4, nibble) | self.0[offset + late] >> 6 << 4
            }
        };
        let scale = self.half(0) * f32::from(six_bits(4, 0));
        scale * f32::from(code) - self.half(2) * f32::from(six_bits(8, 1))
    }

    /// TQ1_0 keeps ternary digits as a fraction of 256, five to a byte and then four.
    fn trit(self, at: usize) -> f32 {
        let (offset, width, at) = match at {
            ..160 => (0, 32, at),
            160..240 => (32, 16, at - 160),
            _ => (48, 4, at - 240),
        };
        let fraction = self.0[offset + at % width].wrapping_mul(3_u8.pow((at / width) as u32));
        f32::from((u16::from(fraction) * 3) >> 8)
    }
}

fn iq4(code: u8) -> f32 {
    IQ4_LEVELS[usize::from(code)].into()
}

/// Twice the value of an E2M1 float.
fn doubled_fp4(code: u8) -> f32 {
    let size: i8 = [0, 1, 2, 3, 4, 6, 8, 12][usize::from(code & 7)];
    (if code < 8 { size } else { -size }).into()
}

/// Half the value of an E8M0 float, which is `2^(bits - 127)`.
fn halved_e8m0(bits: u8) -> f32 {
    match u32::from(bits) {
        subnormal @ 0..2 => f32::from_bits(1 << (21 + subnormal)),
        exponent => f32::from_bits((exponent - 1) << 23),
    }
}

/// Half the value of an unsigned E4M3 float, with zero in place of NaN.
fn halved_e4m3(bits: u8) -> f32 {
    let (exponent, mantissa) = (bits >> 3 & 15, u32::from(bits & 7));
    let eighths = match exponent {
        _ if bits == 127 => 0,
        0 => mantissa << 1,
        _ => (8 + mantissa) << exponent,
    };
    eighths as f32 / 2048.0
}

/// The elements and the bytes of a block, and its formula.
type Decoder = (usize, usize, fn(Block<'_>, usize) -> f32);

fn decoder(format: Gguf) -> Decoder {
    match format {
        Gguf::Q1_0 => (128, 18, |b, at| {
            b.half(0) * (2.0 * f32::from(b.field(2, 1, 1, at)) - 1.0)
        }),
        Gguf::Q2_0 => (64, 18, |b, at| {
            b.half(0) * (f32::from(b.field(2, 2, 1, at)) - 1.0)
        }),
        Gguf::Q4_0 => (32, 18, |b, at| {
            b.half(0) * (f32::from(b.field(2, 4, 16, at)) - 8.0)
        }),
        Gguf::Q4_1 => (32, 20, |b, at| {
            b.half(0) * f32::from(b.field(4, 4, 16, at)) + b.half(2)
        }),
        Gguf::Q5_0 => (32, 22, |b, at| b.half(0) * (b.five_bits(2, at) - 16.0)),
        Gguf::Q5_1 => (32, 24, |b, at| b.half(0) * b.five_bits(4, at) + b.half(2)),
        Gguf::Q8_0 => (32, 34, |b, at| b.half(0) * b.signed(2 + at)),
        Gguf::Q8_1 => (32, 36, |b, at| b.half(0) * b.signed(4 + at)),
        Gguf::Q2K => (256, 84, |b, at| {
            let (scale, minimum) = (b.0[at / 16] & 15, b.0[at / 16] >> 4);
            let code = b.field(16, 2, 32, at);
            b.half(80) * f32::from(scale) * f32::from(code) - b.half(82) * f32::from(minimum)
        }),
        Gguf::Q3K => (256, 110, |b, at| {
            let scale = b.field(96, 4, 8, at / 16) | b.field(104, 2, 4, at / 16) << 4;
            let code = b.field(32, 2, 32, at) | b.field(0, 1, 32, at) << 2;
            b.half(108) * (f32::from(scale) - 32.0) * (f32::from(code) - 4.0)
        }),
        Gguf::Q4K => (256, 144, |b, at| {
            b.scaled_by_group(b.field(16, 4, 32, at), at)
        }),
        Gguf::Q5K => (256, 176, |b, at| {
            b.scaled_by_group(b.field(48, 4, 32, at) | b.field(16, 1, 32, at) << 4, at)
        }),
        Gguf::Q6K => (256, 210, |b, at| {
            let code = b.field(0, 4, 64, at) | b.field(128, 2, 32, at) << 4;
            b.half(208) * b.signed(192 + at / 16) * (f32::from(code) - 32.0)
        }),
        Gguf::Q8K => (256, 292, |b, at| {
            f32::from_le_bytes(b.0.as_chunks().0[0]) * b.signed(4 + at)
        }),
        Gguf::Iq4Nl => (32, 18, |b, at| b.half(0) * iq4(b.field(2, 4, 16, at))),
        Gguf::Iq4Xs => (256, 136, |b, at| {
            let scale = b.field(4, 4, 1, at / 32) | b.field(2, 2, 1, at / 32) << 4;
            b.half(0) * (f32::from(scale) - 32.0) * iq4(b.field(8, 4, 16, at))
        }),
        Gguf::Tq1_0 => (256, 54, |b, at| b.half(52) * (b.trit(at) - 1.0)),
        Gguf::Tq2_0 => (256, 66, |b, at| {
            b.half(64) * (f32::from(b.field(0, 2, 32, at)) - 1.0)
        }),
        Gguf::Mxfp4 => (32, 17, |b, at| {
            halved_e8m0(b.0[0]) * doubled_fp4(b.field(1, 4, 16, at))
        }),
        Gguf::Nvfp4 => (64, 36, |b, at| {
            halved_e4m3(b.0[at / 16]) * doubled_fp4(b.field(4, 4, 8, at))
        }),
    }
}

impl Run for call::DecodeGguf {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::DecodeGguf { bytes } = inputs;
        let dims = &*self.dims;
        let (block_len, block_bytes, element) = decoder(self.format);
        ensure!(
            dims.last().is_some_and(|size| size % block_len == 0),
            ShapeMismatch,
            "the last axis of the shape {dims:?} does not hold whole blocks of {block_len}."
        );
        let expected = element_count(dims)? / block_len * block_bytes;
        ensure!(
            bytes.dims() == [expected],
            ShapeMismatch,
            "the shape {dims:?} takes a vector of {expected} bytes, not the shape {:?}.",
            bytes.dims()
        );

        let mut floats: Vec<u8> = zeroed(byte_count(Dtype::F32, dims)?)?;
        let decoded = floats.as_chunks_mut().0.chunks_exact_mut(block_len);
        for (block, elements) in bytes_of(&bytes)?.chunks_exact(block_bytes).zip(decoded) {
            for (at, to) in elements.iter_mut().enumerate() {
                *to = element(Block(block), at).to_le_bytes();
            }
        }
        Ok(Value::from_bytes(Dtype::F32, dims, floats))
    }
}
