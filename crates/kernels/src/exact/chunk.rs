//! One operator over elements that stay in the first-level cache.

use core::array::from_fn;
use core::mem::MaybeUninit;
use core::slice::{from_raw_parts, from_raw_parts_mut};

/// The size of a chunk of the widest type in a chain.
pub const CHUNK_BYTES: usize = 4096;

/// Room for a chunk of any type.
pub type Slot = MaybeUninit<[u128; CHUNK_BYTES / size_of::<u128>()]>;

/// Every method has the same contract. Under the types that it is called with, `len` elements of each input that it uses
/// are readable, that many of `out` are writable, all are aligned, and `out` overlaps no input.
pub struct Chunk {
    pub inputs: [*const u8; 3],
    pub out: *mut u8,
    pub len: usize,
}

impl Chunk {
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn input<T>(&self, number: usize) -> &[T] {
        // SAFETY: the type's contract.
        unsafe { from_raw_parts(self.inputs[number].cast(), self.len) }
    }

    /// # Safety
    /// See the type. The caller holds one such slice at a time.
    #[inline(always)]
    unsafe fn output<'a, T>(&self) -> &'a mut [MaybeUninit<T>] {
        // SAFETY: the type's contract.
        unsafe { from_raw_parts_mut(self.out.cast(), self.len) }
    }

    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn map<A: Copy, R>(&self, function: impl Fn(A) -> R) {
        // Slices as arguments tell LLVM that they are apart.
        #[inline(never)]
        fn pass<A: Copy, R>(x: &[A], out: &mut [MaybeUninit<R>], function: impl Fn(A) -> R) {
            for (out, &x) in out.iter_mut().zip(x) {
                out.write(function(x));
            }
        }
        // SAFETY: the type's contract.
        unsafe { pass(self.input(0), self.output(), function) }
    }

    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn zip<A: Copy, B: Copy, R>(&self, function: impl Fn(A, B) -> R) {
        #[inline(never)]
        fn pass<A: Copy, B: Copy, R>(
            a: &[A],
            b: &[B],
            out: &mut [MaybeUninit<R>],
            function: impl Fn(A, B) -> R,
        ) {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                out.write(function(a, b));
            }
        }
        // SAFETY: the type's contract.
        unsafe { pass(self.input(0), self.input(1), self.output(), function) }
    }

    /// Like `zip`, for a result of bytes. LLVM's own loop would narrow and store each vector by itself.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn zip_to_bytes<T: Copy>(&self, function: impl Fn(T, T) -> u8) {
        #[inline(never)]
        fn pass<T: Copy>(
            a: &[T],
            b: &[T],
            out: &mut [MaybeUninit<u8>],
            function: impl Fn(T, T) -> u8,
        ) {
            const GROUP: usize = 16;
            let groups = a
                .as_chunks::<GROUP>()
                .0
                .iter()
                .zip(b.as_chunks::<GROUP>().0);
            for (out, (a, b)) in out.as_chunks_mut::<GROUP>().0.iter_mut().zip(groups) {
                keep_rolled();
                *out = from_fn(|at| MaybeUninit::new(function(a[at], b[at])));
            }
            let done = held(out.len() - out.len() % GROUP);
            for ((out, &a), &b) in out[done..].iter_mut().zip(&a[done..]).zip(&b[done..]) {
                keep_rolled();
                out.write(function(a, b));
            }
        }
        // SAFETY: the type's contract.
        unsafe { pass(self.input(0), self.input(1), self.output(), function) }
    }

    /// Like `zip_to_bytes`, where all inputs are one.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn map_to_bytes<T: Copy>(&self, function: impl Fn(T) -> u8) {
        // SAFETY: the type's contract.
        unsafe { self.zip_to_bytes(move |x, _| function(x)) }
    }

    /// # Safety
    /// See the type, for elements of `width` bytes.
    pub unsafe fn copy(&self, width: usize) {
        // SAFETY: the type's contract.
        unsafe { self.inputs[0].copy_to_nonoverlapping(self.out, self.len * width) }
    }

    /// The second input where the first, a byte, is not zero, else the third.
    ///
    /// # Safety
    /// See the type, for elements of `width` bytes.
    pub unsafe fn select(&self, width: usize) {
        #[inline(never)]
        fn pass<T: Copy>(tests: &[u8], yes: &[T], no: &[T], out: &mut [MaybeUninit<T>]) {
            for (((out, &test), &yes), &no) in out.iter_mut().zip(tests).zip(yes).zip(no) {
                out.write(core::hint::select_unpredictable(test != 0, yes, no));
            }
        }
        // SAFETY: the type's contract.
        unsafe {
            let tests = self.input(0);
            match width {
                1 => pass::<u8>(tests, self.input(1), self.input(2), self.output()),
                2 => pass::<u16>(tests, self.input(1), self.input(2), self.output()),
                4 => pass::<u32>(tests, self.input(1), self.input(2), self.output()),
                _ => pass::<u64>(tests, self.input(1), self.input(2), self.output()),
            }
        }
    }
}

/// Hides a constant from LLVM, so that a loop keeps it in a register. V8 rebuilds a literal vector at each use.
#[inline(always)]
pub fn held<T>(constant: T) -> T {
    if cfg!(simd128) {
        core::hint::black_box(constant)
    } else {
        constant
    }
}

/// Keeps LLVM from running several turns of the loop around it as the lanes of one.
#[inline(always)]
pub fn keep_rolled() {
    core::hint::black_box(());
}
