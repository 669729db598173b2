//! Calls on sound and spectra.

#[doc(hidden)]
#[macro_export]
macro_rules! signal_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

        }
    };
}
