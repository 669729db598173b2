//! Memory that is filled from its start, while what it already holds is being read.

use core::ops::Deref;
use core::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;

use crate::buffer::Out;
use crate::{Floats, Result, Strided};

struct Block {
    /// Never used as a slice, since its end is not written yet.
    _memory: Floats,
    start: Out,
    capacity: usize,
    /// The floats that are written, or being written.
    claimed: AtomicUsize,
}

// SAFETY: `start` points into the block's own memory, which any thread may free.
unsafe impl Send for Block {}

/// The first floats of a block. They never change, whatever is appended behind them.
#[derive(Clone)]
pub struct Prefix {
    block: Arc<Block>,
    len: usize,
}

impl Prefix {
    /// An empty one, with room for `capacity` floats.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        // SAFETY: a prefix covers only what `append` has written.
        let (memory, start) = unsafe { Floats::uninit(&[capacity])? };
        let block = Block {
            _memory: memory,
            start,
            capacity,
            claimed: AtomicUsize::new(0),
        };
        Ok(Self {
            block: Arc::new(block),
            len: 0,
        })
    }

    /// These floats, and then those of `part` in row-major order. No longer prefix may have been made.
    pub fn append(&self, part: &Strided) -> Self {
        let Self { block, len } = self;
        assert!(part.len() <= block.capacity - len, "the block is full");
        let end = len + part.len();
        let claim = block
            .claimed
            .compare_exchange(*len, end, Ordering::Relaxed, Ordering::Relaxed);
        assert!(claim.is_ok(), "only the longest prefix can grow");
        // SAFETY: the floats fit, and the claim makes them this call's alone.
        unsafe { part.merged().gather(0, part.len(), block.start.at(*len)) };
        Self {
            block: block.clone(),
            len: end,
        }
    }
}

impl Deref for Prefix {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: they were written before this prefix was made, and are never written again.
        unsafe { core::slice::from_raw_parts(self.block.start.0, self.len) }
    }
}
