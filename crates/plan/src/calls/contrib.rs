//! The calls of ONNX Runtime's own operators.

#[doc(hidden)]
#[macro_export]
macro_rules! contrib_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

        }
    };
}
