//! Calls that run bodies, and those on sequences and optionals.

#[doc(hidden)]
#[macro_export]
macro_rules! control_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// Gives one branch's results. Bodies go by their numbers.
            If(condition: Any) { then_branch: usize, else_branch: usize }: Wait;
            /// Gives the final state, then one tensor for each of `collected`. `is_steady` says that the body gives
            /// the same condition in every iteration.
            Loop(trip_count: Any, condition: Any; state: Any) {
                body: usize, is_steady: bool, collected: List<Collected>
            }: Wait;
            /// Takes the state, then one tensor for each of `scanned`. Gives what `Loop` does.
            Scan(; state_and_sources: Any) { body: usize, scanned: List<Scanned>, collected: List<Collected> }: Wait;
        }
    };
}
