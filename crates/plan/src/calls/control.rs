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
            /// A `Scan` of each entry of a batch, over as many steps as `sequence_lens` has for it, if that is present.
            /// Zeros fill what is collected up to the longest possible length.
            BatchedScan(sequence_lens: Host; state_and_sources: Any) {
                body: usize, scanned: List<Scanned>, collected: List<Collected>
            }: Wait;
            /// Runs the body on each position of the inputs that are sequences, and gives a sequence for each of its
            /// results. Tensors among the inputs go to it whole. The first input is a sequence.
            SequenceMap(; arguments: Any) { body: usize, is_sequence: List<bool>, result_count: usize }: Wait;

            /// There may be no tensors.
            SequenceConstruct(; tensors: Any) {}: View;
            /// `split` is the size of each part, a vector of their sizes, or absent for parts of size 1. Without
            /// `keep_dims`, the axis goes if `split` is absent or the scalar 1.
            SplitToSequence(data: Any, split: Host) { axis: i64, keep_dims: bool }: Pass;
            ConcatFromSequence(sequence: Any) { axis: i64, new_axis: bool }: Pass;
            SequenceLength(sequence: Any) {}: View;
            SequenceAt(sequence: Any, position: Host) {}: View;
            /// For these two, an absent `position` is the end.
            SequenceInsert(sequence: Any, tensor: Any, position: Host) {}: View;
            SequenceErase(sequence: Any, position: Host) {}: View;

            /// An optional is the value that it holds, or else absent.
            OptionalHasElement(optional: Any) {}: View;
            OptionalGetElement(optional: Any) {}: View;
        }
    };
}
