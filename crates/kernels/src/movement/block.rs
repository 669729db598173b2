//! The innermost loops of every copy. No address here needs any alignment.

use core::array::from_fn;

use super::channels::{deinterleave, interleave};
use crate::simd::{F32s, LANES};

const VECTOR: usize = size_of::<F32s>();

/// From this many bytes on, a run is worth the call out of wasm that V8 makes of `memory.copy`.
const LONG: usize = 1024;

/// Runs the body with `$word` as the unsigned integer of `$width` bytes, or else `$other`.
macro_rules! by_width {
    ($width:expr, |$word:ident| $body:expr, $other:expr) => {
        by_width!(@ $width, $word, $body, $other, 1 u8, 2 u16, 4 u32, 8 u64)
    };
    (@ $width:expr, $word:ident, $body:expr, $other:expr, $($bytes:literal $type:ty),+) => {
        match $width {
            $($bytes => {
                type $word = $type;
                $body
            })+
            _ => $other,
        }
    };
}

pub(super) use by_width;

/// # Safety
/// A `T` must be readable and writable there.
#[inline(always)]
pub(super) unsafe fn copy_one<T>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        to.cast::<T>()
            .write_unaligned(from.cast::<T>().read_unaligned())
    }
}

/// Copies the first and the last `T` of a run.
///
/// # Safety
/// As for `copy_run`, and the run must hold a `T`.
#[inline(always)]
unsafe fn copy_ends<T>(from: *const u8, to: *mut u8, bytes: usize) {
    let last = bytes - size_of::<T>();
    // SAFETY: the caller's promise.
    unsafe {
        copy_one::<T>(from, to);
        copy_one::<T>(from.add(last), to.add(last));
    }
}

/// Like `copy_run`, for less than a vector.
#[inline(always)]
unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: each arm's type fits the run, and two of it cover the run.
    unsafe {
        match bytes {
            16.. if VECTOR > 16 => copy_ends::<u128>(from, to, bytes),
            8.. => copy_ends::<u64>(from, to, bytes),
            4.. => copy_ends::<u32>(from, to, bytes),
            2.. => copy_ends::<u16>(from, to, bytes),
            _ => copy_one::<u8>(from, to),
        }
    }
}

/// # Safety
/// That many bytes, at least one, must be readable and writable, and they must not overlap.
#[inline(always)]
pub(super) unsafe fn copy_run(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise. The last vector overlaps the one before it.
    unsafe {
        match bytes {
            LONG.. => to.copy_from_nonoverlapping(from, bytes),
            VECTOR.. => {
                let (mut at, last) = (0, bytes - VECTOR);
                while at < last {
                    copy_one::<F32s>(from.add(at), to.add(at));
                    at += VECTOR;
                }
                copy_one::<F32s>(from.add(last), to.add(last));
            }
            _ => copy_short(from, to, bytes),
        }
    }
}

/// One element, repeated over a vector.
#[derive(Clone, Copy)]
pub(super) struct Pattern([u64; VECTOR / 8]);

impl Pattern {
    /// # Safety
    /// An element of this width must be readable.
    #[inline(always)]
    pub unsafe fn read(from: *const u8, width: usize) -> Self {
        // SAFETY: the caller's promise.
        let word = unsafe {
            match width {
                1 => u64::from(*from) * 0x0101_0101_0101_0101,
                2 => u64::from(from.cast::<u16>().read_unaligned()) * 0x0001_0001_0001_0001,
                4 => u64::from(from.cast::<u32>().read_unaligned()) * 0x0000_0001_0000_0001,
                _ => from.cast::<u64>().read_unaligned(),
            }
        };
        Self([word; VECTOR / 8])
    }

    pub fn new(element: &[u8]) -> Self {
        assert!(
            matches!(element.len(), 1 | 2 | 4 | 8),
            "no type has this width"
        );
        // SAFETY: as just checked.
        unsafe { Self::read(element.as_ptr(), element.len()) }
    }

    /// A vector's bytes are readable there.
    #[inline(always)]
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    /// # Safety
    /// That many bytes, which are one or more whole elements, must be writable.
    #[inline(always)]
    pub unsafe fn fill(&self, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise. Stores that overlap start on an element, so they agree.
        unsafe {
            if bytes < VECTOR {
                return copy_short(self.as_ptr(), to, bytes);
            }
            let vector = self.as_ptr().cast::<F32s>().read_unaligned();
            let (mut at, last) = (0, bytes - VECTOR);
            while at < last {
                to.add(at).cast::<F32s>().write_unaligned(vector);
                at += VECTOR;
            }
            to.add(last).cast::<F32s>().write_unaligned(vector);
        }
    }
}

/// `[rows, columns]` elements and where they go. Steps count bytes.
#[derive(Clone, Copy)]
pub(super) struct Block {
    from: *const u8,
    from_steps: [isize; 2],
    to: *mut u8,
    to_steps: [usize; 2],
    pub size: [usize; 2],
}

impl Block {
    #[inline(always)]
    fn source(&self, row: usize, column: usize) -> *const u8 {
        let [down, across] = self.from_steps;
        self.from
            .wrapping_offset(row as isize * down + column as isize * across)
    }

    #[inline(always)]
    fn target(&self, row: usize, column: usize) -> *mut u8 {
        let [down, across] = self.to_steps;
        self.to.wrapping_add(row * down + column * across)
    }

    /// # Safety
    /// A vector must be readable from that element on.
    #[inline(always)]
    pub unsafe fn load(&self, row: usize, column: usize) -> F32s {
        // SAFETY: the caller's promise.
        unsafe { self.source(row, column).cast::<F32s>().read_unaligned() }
    }

    /// # Safety
    /// A vector must be writable from that element on.
    #[inline(always)]
    pub unsafe fn store(&self, row: usize, column: usize, vector: F32s) {
        // SAFETY: the caller's promise.
        unsafe {
            self.target(row, column)
                .cast::<F32s>()
                .write_unaligned(vector)
        }
    }

    /// The elements from this row and this column on.
    #[inline(always)]
    fn rest(self, row: usize, column: usize) -> Self {
        Self {
            from: self.source(row, column),
            to: self.target(row, column),
            size: [self.size[0] - row, self.size[1] - column],
            ..self
        }
    }

    /// # Safety
    /// As for `copy_elements`.
    #[inline(never)]
    unsafe fn one_by_one(mut self, width: usize) {
        // Short rows would spend their time on starting a loop.
        if self.size[1] < 8 && self.size[1] < self.size[0] {
            self.from_steps.reverse();
            self.to_steps.reverse();
            self.size.reverse();
        }
        // SAFETY: the caller's promise.
        by_width!(
            width,
            |Word| unsafe { self.words::<Word>() },
            unreachable!()
        )
    }

    /// # Safety
    /// As for `copy_elements`.
    #[inline(always)]
    unsafe fn words<T>(self) {
        let ([rows, columns], step, pitch) = (self.size, self.from_steps[1], self.to_steps[1]);
        for row in 0..rows {
            let (mut from, mut to) = (self.source(row, 0), self.target(row, 0));
            for _ in 0..columns {
                // SAFETY: the element is in the block.
                unsafe { copy_one::<T>(from, to) };
                (from, to) = (from.wrapping_offset(step), to.wrapping_add(pitch));
            }
        }
    }

    /// # Safety
    /// As for `copy_elements`. Elements have four bytes, each column is dense, and a tile fits the block.
    #[inline(always)]
    unsafe fn transpose(self) {
        let [rows, columns] = self.size;
        // The last tile of each direction overlaps the one before it.
        let starts =
            |len: usize| (0..len.div_ceil(LANES)).map(move |at| (at * LANES).min(len - LANES));
        for row in starts(rows) {
            for column in starts(columns) {
                // SAFETY: the tile is in the block.
                unsafe {
                    let tile = F32s::transpose(from_fn(|at| self.load(row, column + at)));
                    for (at, vector) in tile.into_iter().enumerate() {
                        self.store(row + at, column, vector);
                    }
                }
            }
        }
    }
}

/// Copies `[rows, columns]` elements of `width` bytes, `steps` elements apart, into rows that start `pitch` elements
/// apart.
///
/// # Safety
/// Those elements must be readable and those rows writable, and they must not overlap.
#[inline(never)]
pub(crate) unsafe fn copy_elements(
    width: usize,
    from: *const u8,
    steps: [isize; 2],
    to: *mut u8,
    pitch: usize,
    size: [usize; 2],
) {
    let block = Block {
        from,
        from_steps: steps.map(|step| step.wrapping_mul(width as isize)),
        to,
        to_steps: [pitch * width, width],
        size,
    };
    let [rows, columns] = size;
    let bytes = columns * width;
    // SAFETY: every row and column below is inside `size`.
    unsafe {
        match steps {
            [_, 1] if columns > 1 => {
                for row in 0..rows {
                    copy_run(block.source(row, 0), block.target(row, 0), bytes);
                }
            }
            [_, 0] if columns >= 4 => {
                for row in 0..rows {
                    Pattern::read(block.source(row, 0), width).fill(block.target(row, 0), bytes);
                }
            }
            [1, _] if width == 4 && rows >= LANES && columns >= LANES => block.transpose(),
            [1, _] if pitch == columns && (2..8).contains(&columns) => {
                block.rest(interleave(block, width), 0).one_by_one(width)
            }
            [1, step] if (2..=step).contains(&(rows as isize)) => {
                let copied = deinterleave(block, width, step as usize);
                block.rest(0, copied).one_by_one(width)
            }
            _ => block.one_by_one(width),
        }
    }
}
