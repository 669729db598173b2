//! What the files of native instruction sets share.

/// Methods or operators whose operands all have the type of `self`. Each name stands for its operand's raw vector.
macro_rules! intrinsics {
    ($(impl $operator:ident for $vector:ty { $($method:tt)+ })+) => {$(
        impl $operator for $vector {
            type Output = Self;
            intrinsics! { $($method)+ }
        }
    )+};
    ($($visibility:vis $name:ident($first:ident $(, $other:ident)*) = $result:expr;)+) => {$(
        #[inline(always)]
        $visibility fn $name(self $(, $other: Self)*) -> Self {
            let $first = self.0;
            $(let $other = $other.0;)*
            // SAFETY: the whole program is compiled for these instructions.
            Self(unsafe { $result })
        }
    )+};
}

/// The methods of `F32s` that need no instruction of their own, since a raw vector lies in memory as its lanes do.
macro_rules! plain_data {
    ($raw:ty) => {
        #[inline(always)]
        pub fn new(lanes: [f32; LANES]) -> Self {
            // SAFETY: any bits are valid in both types.
            Self(unsafe { transmute::<[f32; LANES], $raw>(lanes) })
        }

        #[inline(always)]
        pub fn lanes(self) -> [f32; LANES] {
            // SAFETY: as in `new`.
            unsafe { transmute::<$raw, [f32; LANES]>(self.0) }
        }

        #[inline(always)]
        pub fn to_bits(self) -> I32s {
            // SAFETY: as in `new`.
            unsafe { transmute::<Self, I32s>(self) }
        }

        /// # Safety
        /// A vector of floats must be readable.
        #[inline(always)]
        pub unsafe fn load(from: *const f32) -> Self {
            // SAFETY: the caller's promise.
            Self(unsafe { from.cast::<$raw>().read_unaligned() })
        }

        /// # Safety
        /// A vector of floats must be writable.
        #[inline(always)]
        pub unsafe fn store(self, to: *mut f32) {
            // SAFETY: the caller's promise.
            unsafe { to.cast::<$raw>().write_unaligned(self.0) }
        }
    };
}
