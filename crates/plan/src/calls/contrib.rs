//! The calls of operators that began as ONNX Runtime's own.

#[doc(hidden)]
#[macro_export]
macro_rules! contrib_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// Gives the output, the last state, and with `gives_states` the state after each token. `decay` holds
            /// factors, not their logarithms. It may be absent, as may `past_state` and `beta`. Without `key_heads` the
            /// width of the keys decides, and without `scale` their depth does.
            LinearAttention(query: Any, key: Any, value: Any, past_state: Any, decay: Any, beta: Any) {
                query_heads: usize, key_heads: Option<usize>, state_heads: usize, scale: Option<f32>, gives_states: bool
            }: Wait;
        }
    };
}
