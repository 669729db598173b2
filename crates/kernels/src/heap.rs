//! An allocator for wasm, where a call on small tensors would spend a third of its time in the standard one.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ptr::null_mut;
use std::alloc::System;

/// Sizes are rounded up to a multiple of this, which is also the alignment of `Floats`.
const STEP: usize = 16;
const LARGEST: usize = 1024;
/// For each size. A kept block parts the free memory on its two sides, so there must be few.
const MOST_KEPT: usize = 32;

/// Keeps the last few small blocks that each thread has freed, and hands them out again.
pub struct Recycling;

/// Each block starts with the address of the next.
struct Kept {
    first: Cell<*mut u8>,
    count: Cell<usize>,
}

/// A new thread allocates its own local variables before it can use them. With this alignment, that is no small block.
#[repr(align(32))]
struct Lists([[Kept; 2]; LARGEST / STEP]);

thread_local! {
    static LISTS: Lists = const {
        Lists([const { [const { Kept { first: Cell::new(null_mut()), count: Cell::new(0) } }; 2] }; LARGEST / STEP])
    };
}

/// The small blocks that can stand in for each other.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    steps: usize,
    /// The standard allocator is slower for these, so others do not ask for as much.
    is_for_vectors: bool,
}

impl Class {
    #[inline(always)]
    fn of(layout: Layout) -> Option<Self> {
        (layout.size() <= LARGEST && layout.align() <= STEP).then(|| Self {
            steps: layout.size().div_ceil(STEP),
            is_for_vectors: layout.align() == STEP,
        })
    }

    #[inline(always)]
    fn layout(self) -> Layout {
        let align = if self.is_for_vectors { STEP } else { STEP / 2 };
        // SAFETY: the alignment is a power of two, and the size is small.
        unsafe { Layout::from_size_align_unchecked(self.steps * STEP, align) }
    }

    #[inline(always)]
    fn kept(self, lists: &Lists) -> &Kept {
        &lists.0[self.steps - 1][usize::from(self.is_for_vectors)]
    }
}

// SAFETY: `System` gives and takes each small block with its class's layout, which is at least as large and as aligned
// as the one asked for. A kept block has no other owner, and has room for an address.
unsafe impl GlobalAlloc for Recycling {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = Class::of(layout) else {
            return unsafe { System.alloc(layout) };
        };
        LISTS.with(|lists| {
            let kept = class.kept(lists);
            let block = kept.first.get();
            if block.is_null() {
                return unsafe { System.alloc(class.layout()) };
            }
            kept.first.set(unsafe { block.cast::<*mut u8>().read() });
            kept.count.update(|count| count - 1);
            block
        })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = Class::of(layout) else {
            return unsafe { System.dealloc(block, layout) };
        };
        LISTS.with(|lists| {
            let kept = class.kept(lists);
            if kept.count.get() == MOST_KEPT {
                return unsafe { System.dealloc(block, class.layout()) };
            }
            unsafe { block.cast::<*mut u8>().write(kept.first.replace(block)) };
            kept.count.update(|count| count + 1);
        });
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if Class::of(layout).is_none() {
            return unsafe { System.alloc_zeroed(layout) };
        }
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (Class::of(layout), Class::of(wanted)) {
            (None, None) => unsafe { System.realloc(block, layout, size) },
            (old, new) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(wanted);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
