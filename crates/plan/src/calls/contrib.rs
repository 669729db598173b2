//! The calls of operators that began as ONNX Runtime's own.

impl crate::call::ArrangeFactor {
    /// The new order of a factor's axes.
    pub fn axes(&self, rank: usize) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..rank).collect();
        if rank >= 2 && self.rotates_batch {
            axes[..rank - 1].rotate_left(1);
        }
        if rank >= 2 && self.swaps_matrix_axes {
            axes.swap(rank - 2, rank - 1);
        }
        axes
    }
}

impl crate::call::WriteCache {
    /// The axis of `[batch, heads, length, depth]` that the cache grows along.
    pub const AXIS: usize = 2;
}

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

            /// GroupQueryAttention's cache, which is at least `total_length` long. Each sequence keeps its past up to its
            /// element of `starts`, then has the new tokens, and then zeros. Where that is a Concat, it is an `Append`.
            WriteCache(past: Any, new: Any, starts: Host, total_length: Host) {}: Pass;

            /// FusedMatMul's transposition, for a factor of any rank. `rotates_batch` moves the first axis behind the
            /// others of the batch.
            ArrangeFactor(factor: Any) { swaps_matrix_axes: bool, rotates_batch: bool }: View;

            /// Packs each matrix of `[experts, columns, depth]`.
            PackExperts(weights: Any) { precision: Precision }: Product;
            /// Takes the inputs of `PackNBits`, each with one more axis ahead, for the experts.
            PackQuantizedExperts(weights: Host, scales: Host, zero_points: Host) { blocks: Blocks }: Product;
            /// Multiplies each token by the matrices that `choices`, which is `[tokens, k]`, names for it. `x` is
            /// `[tokens, 1 or k, depth]`. Gives `[tokens, k, columns]`.
            ExpertLinear(x: Any, experts: Any, choices: Host) {}: Product;
            ExpertBlockLinear(x: Any, experts: Any, choices: Host) {}: Product;

            /// Gives the integers `x`, if each lies from `least` to `most`. The error calls them `what`.
            CheckBounds(x: Host, least: Host, most: Host) { what: std::borrow::Cow<'static, str> }: Pass;
        }
    };
}
