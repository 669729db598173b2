//! The calls that most models make: shapes, movement, arithmetic and float products.

#[doc(hidden)]
#[macro_export]
macro_rules! tensor_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// Hands a value to the place where a function's caller expects it.
            Identity(data: Any) {}: View;
            /// Brings a tensor to the host. A GPU fetches the `others` in the same wait, for later reads. It leaves the
            /// tensor where it is if the read `is_optional`, which is ahead of a call that it is offered.
            Read(data: Any; others: Any) { is_optional: bool }: Wait;

            Shape(data: Any) { start: i64, end: i64 }: View;
            Size(data: Any) {}: View;
            Reshape(data: Any, shape: Host) { allow_zero: bool }: View;
            Flatten(data: Any) { axis: i64 }: View;
            /// Without `axes`, all that have one element go.
            Squeeze(data: Any, axes: Host) {}: View;
            Unsqueeze(data: Any, axes: Host) {}: View;
            /// Adds single axes at the end, until `data` lines up with `like` from `axis` on. One element becomes a
            /// scalar.
            Align(data: Any, like: Any) { axis: i64 }: View;
            /// An empty `perm` reverses the axes.
            Transpose(data: Any) { perm: List<i64> }: View;
            /// `axes` and `steps` may be absent.
            Slice(data: Any, starts: Host, ends: Host, axes: Host, steps: Host) {}: View;
            /// One of `count` parts. Without `sizes` they are equal, but for a smaller last one.
            Split(data: Any, sizes: Host) { axis: i64, part: usize, count: usize }: View;
            Expand(data: Any, shape: Host) {}: View;
            Tile(data: Any, repeats: Host) {}: Pass;
            /// `channels_first` is the mode CRD.
            DepthToSpace(data: Any) { block: usize, channels_first: bool }: Pass;
            SpaceToDepth(data: Any) { block: usize, channels_first: bool }: Pass;
            Range(start: Host, limit: Host, delta: Host) {}: Pass;

            Concat(; parts: Any) { axis: i64 }: Pass;
            /// A Concat of a cache and its new rows, which copies only those where it can.
            Append(past: Any, new: Any) { axis: usize }: Pass;
            /// `fill` and `axes` may be absent.
            Pad(data: Any, pads: Host, fill: Host, axes: Host) { mode: Padding }: Pass;
            /// True on a diagonal of the last two axes of `like`, and on the sides of it that the settings name.
            /// `shift` may be absent.
            Triangle(like: Any, shift: Host) { below: bool, above: bool }: Pass;

            Gather(data: Any, indices: Host) { axis: i64 }: Pass;
            GatherElements(data: Any, indices: Host) { axis: i64 }: Pass;
            GatherNd(data: Any, indices: Host) { batch_axes: usize }: Pass;
            /// Each update takes the place of an element.
            Scatter(data: Any, indices: Host, updates: Any) { addressing: Addressing }: Pass;
            /// Each update is combined with an element.
            Accumulate(data: Host, indices: Host, updates: Host) { addressing: Addressing, op: Binary }: Pass;
            /// Each element becomes the mean of itself and its updates. A mean of integers is rounded down.
            ScatterMean(data: Host, indices: Host, updates: Host) { addressing: Addressing }: Pass;
            /// Without an axis, the data is flattened.
            Compress(data: Any, condition: Host) { axis: Option<i64> }: Pass;
            /// The indices are int64, and the other inputs scalars.
            OneHot(indices: Host, depth: Host, off_value: Host, on_value: Host) { axis: i64 }: Pass;

            NonZero(data: Host) {}: Pass;
            /// The positions of the `count` largest or smallest elements along an axis. Of equal ones, the first
            /// comes first.
            TopIndices(data: Host, count: Host) { axis: i64, largest: bool }: Pass;
            /// Gives three results, about the distinct slices along the first axis: where each first occurs, which
            /// one each slice is, and their counts.
            Unique(data: Host) { sorted: bool }: Pass;
            /// The last three inputs may be absent.
            NonMaxSuppression(
                boxes: Host, scores: Host, max_output_boxes_per_class: Host, iou_threshold: Host, score_threshold: Host
            ) { center_point_box: bool }: Pass;

            /// Runs a program for each element, on the types that a device holds.
            Map(; operands: Any) { program: List<Step>, dtype: Dtype }: Pass;
            /// Like `Map`, on the host, where each step has its own type.
            ExactMap(; operands: Host) { lanes: Lanes, program: List<ExactStep> }: Pass;
            Cast(data: Host) { to: Dtype }: Pass;
            /// Running sums or products along an axis.
            Cumulate(data: Host, axis: Host) { op: Binary, exclusive: bool, reverse: bool }: Pass;
            LogCumSumExp(data: Host) { axis: i64 }: Pass;

            /// `axes` may be absent. ArgMax gives floats, for `DecodePositions`.
            Reduce(data: Any, axes: Host) { how: Reducing }: Pass;
            /// Like `Reduce`, on the host. ArgMax gives integers.
            ExactReduce(data: Host, axes: Host) { arithmetic: Arithmetic, how: Reducing }: Pass;
            DecodePositions(encoded: Host) {}: Pass;
            Softmax(data: Any) { axis: i64 }: Pass;
            /// Layer normalisation over the axes from `axis` on, or RMS normalisation when not `centered`. `scale`
            /// and `bias` may be absent, or broadcast.
            Normalize(data: Any, scale: Any, bias: Any) { axis: i64, epsilon: f32, centered: bool }: Pass;

            /// Turns each of the first `pairs` elements of the last axis with its partner among the second. `cos` and `sin`
            /// have an angle for each element, or for each pair. `signs` is `[[-1], [1]]`. Unless it `may_broadcast`, the
            /// result must have the shape of `x`.
            Rotate(x: Any, cos: Any, sin: Any, signs: Any) { pairs: usize, may_broadcast: bool }: Pass;

            MatMul(a: Any, b: Any) {}: Product;
            ExactMatMul(a: Host, b: Host) { arithmetic: Arithmetic }: Product;
            /// These two take square matrices in the last two axes.
            Determinant(matrices: Host) {}: Product;
            Inverse(matrices: Host) {}: Product;
            /// `softmax(scores) · value`, where the scores are `(query_scale · query) · key · scale`, each adjusted by
            /// the operands in turn. The key is as MatMul takes it. `grouped` lets runs of query heads share a key
            /// head. With `last_keys`, each query sees only the keys up to that one, and from `first_keys` on if it is
            /// there too. Both broadcast to `[batch, 1, queries, 1]`. With `clears_nan`, a softmax that is NaN counts as
            /// zero.
            Attention(query: Any, key: Any, value: Any, first_keys: Host, last_keys: Host; operands: Any) {
                query_scale: f32, scale: f32, adjustments: List<Adjustment>, grouped: bool, clears_nan: bool
            }: Product;
            /// One direction of a recurrent layer, whose hidden state has `size` elements.
            ///
            /// `projected` is `[steps, batch, (gates + 1) · size]`: each input times `W`, with the biases. The weights
            /// are the packed parts of `R`: `[size, gates · size]` and `[size, size]`. All inputs but `projected` and
            /// `candidate_weights` may be absent. Gives `Y` as `[steps, batch, size]`, then `Y_h` and `Y_c` as
            /// `[1, batch, size]`. Only an LSTM's `Y_c` is present.
            Recur(
                projected: Any, gate_weights: Any, candidate_weights: Any, reset_bias: Any, peepholes: Any,
                initial_h: Any, initial_c: Any, sequence_lens: Host
            ) { cell: Cell, reverse: bool }: Product;

            PackMatrix(weights: Any) { precision: Precision }: Product;
            /// The product with packed weights. The bias, which may be absent, is added. Then the program runs on
            /// that sum and the operands. All products with packed weights end this way.
            Linear(x: Any, weights: Any, bias: Any; operands: Any) { program: List<Step> }: Product;
            PackFilter(weights: Any) { precision: Precision, geometry: Geometry }: Product;
            Conv(x: Any, weights: Any, bias: Any; operands: Any) { geometry: Geometry, program: List<Step> }: Product;
            PackTransposedFilter(weights: Any) { precision: Precision, geometry: Geometry }: Product;
            ConvTranspose(x: Any, weights: Any, bias: Any; operands: Any) {
                geometry: Geometry, program: List<Step>
            }: Product;

            /// Makes a 2-D convolution of a 3-D one: from `[batch, channels, depth, height, width]`, it gathers the
            /// slices under the filter at each depth of the output. Gives
            /// `[batch, output depth, channels · taps, height, width]`. `taps` is the filter's depth, and `geometry`
            /// has the depth as its width.
            UnfoldDepth(x: Any, taps: Host) { transposed: bool, geometry: Geometry }: Pass;

            /// Each node of a session has its own generator, which goes on where the last run left it.
            Random(shape: Host) { distribution: Distribution, seed: Option<f32>, dtype: Dtype }: Pass;
            /// Draws classes from each row of unnormalised log-probabilities, with a generator like `Random`'s.
            Multinomial(logits: Host) { sample_size: usize, seed: Option<f32>, dtype: Dtype }: Pass;
        }
    };
}
