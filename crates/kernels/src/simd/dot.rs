//! Dot products of small integers, and what this processor's instructions make of them.

use super::{I32s, constants};

/// How many values a lane of an operand holds: bytes, or 16-bit values where multiplying bytes is no faster.
pub const PER_WORD: usize = if cfg!(byte_products) { 4 } else { 2 };

/// How a product reads the top bit of the bytes of its second operand. The first is always signed.
#[cfg(byte_products)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

/// A way to multiply small integers that works on this processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions {
    is_fused: bool,
    /// `None` if the second operand must be from 0 to 127.
    #[cfg(byte_products)]
    pub(crate) sign: Option<Sign>,
}

impl Instructions {
    const ANYWHERE: Self = Self {
        is_fused: false,
        #[cfg(byte_products)]
        sign: None,
    };

    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(byte_products)]
        let probed = [Self::probe::<true>(), Self::probe::<false>()];
        #[cfg(not(byte_products))]
        let probed = [None; 2];
        probed.into_iter().flatten().chain([Self::ANYWHERE])
    }

    #[cfg(byte_products)]
    fn probe<const FUSED: bool>() -> Option<Self> {
        if FUSED && !super::has_quads() {
            return None;
        }
        Some(Self {
            is_fused: FUSED,
            sign: Some(Dot::<FUSED>::sign()?),
        })
    }

    pub fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::ANYWHERE)
    }

    /// Whether `Dot<true>` may be used.
    #[inline(always)]
    pub(crate) fn is_fused(self) -> bool {
        cfg!(byte_products) && self.is_fused
    }
}

/// Sums the products of each lane's `PER_WORD` values. It holds its constant, to be made ahead of the loop.
///
/// A `FUSED` product sums in 32 bits, and is only for `Instructions` that say so. The other keeps a *partial* sum in
/// each half of a lane, which must fit 16 bits when it is widened.
#[derive(Clone, Copy)]
pub struct Dot<const FUSED: bool> {
    ones: I32s,
}

impl<const FUSED: bool> Dot<FUSED> {
    #[inline(always)]
    pub fn new() -> Self {
        const PAIR_OF_ONES: f32 = f32::from_bits(0x0001_0001);
        let [ones] = constants(&[PAIR_OF_ONES]);
        Self {
            ones: ones.to_bits(),
        }
    }

    #[inline(always)]
    pub fn add_partial(self, partial: I32s, signed: I32s, other: I32s) -> I32s {
        #[cfg(byte_products)]
        return if FUSED {
            partial.plus_quads(signed, other)
        } else {
            partial.add_halves(signed.dot_bytes(other))
        };
        #[cfg(not(byte_products))]
        return partial.add_halves(signed.mul_halves(other));
    }

    #[inline(always)]
    pub fn widen(self, partial: I32s) -> I32s {
        if FUSED {
            partial
        } else {
            partial.dot_pairs(self.ones)
        }
    }
}

#[cfg(byte_products)]
impl<const FUSED: bool> Dot<FUSED> {
    /// Adds to sums of 32 bits. Unless `FUSED`, the two products in each half of a lane must fit 16 bits.
    #[inline(always)]
    pub fn add(self, sum: I32s, signed: I32s, other: I32s) -> I32s {
        if FUSED {
            sum.plus_quads(signed, other)
        } else {
            sum.plus(self.widen(signed.dot_bytes(other)))
        }
    }

    /// The reading under which the largest products come out exactly, if there is one.
    ///
    /// Relaxed SIMD leaves the sign to the engine, and whether a fused product passes through 16 bits, but an engine
    /// keeps to its choice. One that passes through them has no such instruction, and is faster unfused.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    fn sign() -> Option<Sign> {
        let factors: [i8; 2] = if FUSED { [-128, 127] } else { [-64, 64] };
        let repeated = |byte: u8| I32s::splat(i32::from_ne_bytes([byte; 4]));
        let (mut is_signed, mut is_unsigned) = (true, true);
        for case in 0..4 {
            let (factor, byte) = core::hint::black_box((factors[case / 2], [128, 255][case % 2]));
            let sums = Self::new().add(I32s::splat(0), repeated(factor as u8), repeated(byte));
            let sum = sums.as_float_bits().lanes()[0].to_bits() as i32;
            is_signed &= sum == 4 * i32::from(factor) * i32::from(byte as i8);
            is_unsigned &= sum == 4 * i32::from(factor) * i32::from(byte);
        }
        match (is_signed, is_unsigned) {
            (true, _) => Some(Sign::Signed),
            (_, true) => Some(Sign::Unsigned),
            _ => None,
        }
    }
}

impl I32s {
    /// The lanes of two or four vectors, in order, as 16-bit values or as bytes. They must fit those, with their signs.
    #[inline(always)]
    pub fn pack<const N: usize>(parts: [Self; N]) -> Self {
        match N {
            2 => parts[0].narrow(parts[1]),
            #[cfg(byte_products)]
            4 => parts[0]
                .narrow(parts[1])
                .narrow_halves(parts[N - 2].narrow(parts[N - 1])),
            _ => unreachable!("a word holds two or four values"),
        }
    }
}
