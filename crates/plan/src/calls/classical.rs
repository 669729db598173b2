//! The calls of classical models, and those on strings.
//!
//! What a model has learned comes as tensors, under the names of its attributes. A `Pack…` call checks and arranges
//! them once, at load. Features are a matrix with one row for each sample.

use serde::Serialize;

/// What turns a row of scores into a model's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum PostTransform {
    None,
    Softmax,
    Logistic,
    /// Softmax over the scores that are not zero.
    SoftmaxZero,
    Probit,
}

/// How the trees' votes for one target combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum SvmKernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// Which position a key has when it is listed twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum RepeatedKey {
    First,
    Last,
}

/// What TfIdfVectorizer gives for an n-gram that occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum NgramScore {
    Count,
    Weight,
    WeightedCount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum LetterCase {
    Lower,
    Upper,
}

#[doc(hidden)]
#[macro_export]
macro_rules! classical_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// With `adds_complement`, a lone score is the second class's, and the first's is added.
            TransformScores(scores: Host) { transform: PostTransform, adds_complement: bool }: Pass;
            /// The position of each row's highest score. A lone score chooses between 0 and 1 by its sign.
            BestClass(scores: Host) {}: Pass;

            /// Trees whose nodes go by ids, as up to opset 3. Each vote adds a weight to a target when its leaf is
            /// reached. `nodes_missing_value_tracks_true` may be absent.
            PackForestByIds(
                nodes_treeids: Host, nodes_nodeids: Host, nodes_featureids: Host, nodes_modes: Host, nodes_values: Host,
                nodes_truenodeids: Host, nodes_falsenodeids: Host, nodes_missing_value_tracks_true: Host,
                vote_treeids: Host, vote_nodeids: Host, vote_targets: Host, vote_weights: Host
            ) { targets: usize }: Product;
            /// Trees whose branches and leaves go by their positions, as in TreeEnsemble.
            /// `nodes_missing_value_tracks_true` and `membership_values` may be absent.
            PackForestByPositions(
                tree_roots: Host, nodes_featureids: Host, nodes_modes: Host, nodes_splits: Host,
                nodes_truenodeids: Host, nodes_trueleafs: Host, nodes_falsenodeids: Host, nodes_falseleafs: Host,
                nodes_missing_value_tracks_true: Host, membership_values: Host, leaf_targetids: Host, leaf_weights: Host
            ) { targets: usize }: Product;
            /// `base_values` may be absent.
            ForestRegress(features: Host, forest: Host, base_values: Host) {
                aggregate: Aggregate, transform: PostTransform, dtype: Dtype
            }: Product;
            /// Gives each row's label, and its scores. `base_values` may be absent.
            ForestClassify(features: Host, forest: Host, base_values: Host, labels: Host) {
                transform: PostTransform
            }: Product;

            /// Without `support_vectors`, the machine is linear, and its coefficients have a row for each score.
            /// `kernel_params`, `vectors_per_class`, `prob_a` and `prob_b` may be absent too.
            PackSvm(
                support_vectors: Host, coefficients: Host, rho: Host, kernel_params: Host, vectors_per_class: Host,
                prob_a: Host, prob_b: Host
            ) { kernel: SvmKernel, feature_count: usize }: Product;
            SvmRegress(features: Host, machine: Host) { one_class: bool }: Product;
            /// Gives the position of each row's class, and `width` scores for each row.
            SvmClassify(features: Host, machine: Host) { transform: PostTransform, width: usize }: Product;

            PackKeys(keys: Host) { repeated: RepeatedKey, finds_nan: bool }: Pass;
            /// Each element's position among the keys, or their number if it is none of them.
            FindKeys(data: Host, keys: Host) {}: Pass;
            /// Adds an axis with a one at each element's position among the keys.
            MarkKeys(data: Host, keys: Host) { allows_unknown: bool }: Pass;

            /// `weights` may be absent.
            PackNgrams(pool: Host, ngram_counts: Host, ngram_indexes: Host, weights: Host) {}: Pass;
            CountNgrams(tokens: Host, ngrams: Host) {
                min_length: usize, max_length: usize, max_skip: usize, score: NgramScore
            }: Product;

            /// Makes a vector of strings of their packed bytes.
            UnpackStrings(packed: Host) {}: Pass;
            EqualStrings(a: Host, b: Host) {}: Pass;
            JoinStrings(a: Host, b: Host) {}: Pass;
            FormatNumbers(data: Host) {}: Pass;
            ParseNumbers(data: Host) { to: Dtype }: Pass;
            /// Gives the parts of each string along a new axis, and their number. Without a delimiter, runs of spaces
            /// separate them.
            SplitStrings(data: Host, delimiter: Host) { max_splits: Option<usize> }: Pass;
            /// Drops the strings for which `is_dropped` holds. If none is left, it gives one that is empty.
            DropStrings(data: Host, is_dropped: Host) {}: Pass;
            ChangeCase(data: Host) { to: LetterCase }: Pass;
        }
    };
}
