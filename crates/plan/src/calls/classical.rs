//! The calls of classical models, and those on strings.

#[doc(hidden)]
#[macro_export]
macro_rules! classical_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

        }
    };
}
