//! Ensembles of decision trees.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Aggregate, PostTransform, call, inputs};

use super::attributes::{
    ANY_FLOATS, FLOATS, INTEGERS, List, STRINGS, class_labels, post_transform,
};
use super::{features, for_each_row, packed, scores_for};
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("ai.onnx.ml.TreeEnsemble", &["X"], ensemble).with_integer_weights(),
    operator("ai.onnx.ml.TreeEnsembleClassifier", &["X"], classifier).with_integer_weights(),
    operator("ai.onnx.ml.TreeEnsembleRegressor", &["X"], regressor).with_integer_weights(),
];

const MAX_TARGETS: usize = 1 << 20;

/// The attributes that say what the leaves vote for.
struct VoteNames {
    tree_ids: &'static str,
    node_ids: &'static str,
    targets: &'static str,
    weights: [&'static str; 2],
}

const CLASS_VOTES: VoteNames = VoteNames {
    tree_ids: "class_treeids",
    node_ids: "class_nodeids",
    targets: "class_ids",
    weights: ["class_weights", "class_weights_as_tensor"],
};

const TARGET_VOTES: VoteNames = VoteNames {
    tree_ids: "target_treeids",
    node_ids: "target_nodeids",
    targets: "target_ids",
    weights: ["target_weights", "target_weights_as_tensor"],
};

/// From opset 3 on, a list of floats may be a tensor instead, which can hold float64.
fn floats<'g>(site: &Site<'_, 'g>, [list, tensor]: [&'static str; 2]) -> Result<List<'g>, String> {
    List::one_of(site, &[(list, FLOATS), (tensor, ANY_FLOATS)])
}

fn base_values<'g>(site: &Site<'_, 'g>) -> Result<List<'g>, String> {
    floats(site, ["base_values", "base_values_as_tensor"])
}

/// Integers are compared as float32.
fn tree_features<'g>(site: &Site<'_, 'g>) -> Result<Value<'g>, String> {
    let is_double = site.input("X")?.dtype() == Dtype::F64;
    features(site, if is_double { Dtype::F64 } else { Dtype::F32 })
}

fn target_count(site: &Site<'_, '_>) -> Result<usize, String> {
    match site.size("n_targets")? {
        count @ ..=MAX_TARGETS => Ok(count),
        _ => Err(format!("it has more than {MAX_TARGETS} targets")),
    }
}

fn forest_by_ids<'g>(
    site: &Site<'_, 'g>,
    votes: &VoteNames,
    targets: usize,
) -> Result<Value<'g>, String> {
    site.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let integers = |name| List::read(site, name, INTEGERS);
    let node_count = integers("nodes_treeids")?.required()?.len;
    let vote_count = integers(votes.tree_ids)?.len;
    let of_nodes = |name| integers(name)?.of_len(node_count);
    let of_votes = |name| integers(name)?.of_len(vote_count);
    let lists = inputs::PackForestByIds {
        nodes_treeids: of_nodes("nodes_treeids")?,
        nodes_nodeids: of_nodes("nodes_nodeids")?,
        nodes_featureids: of_nodes("nodes_featureids")?,
        nodes_modes: List::read(site, "nodes_modes", STRINGS)?.of_len(node_count)?,
        nodes_values: floats(site, ["nodes_values", "nodes_values_as_tensor"])?
            .of_len(node_count)?,
        nodes_truenodeids: of_nodes("nodes_truenodeids")?,
        nodes_falsenodeids: of_nodes("nodes_falsenodeids")?,
        nodes_missing_value_tracks_true: integers("nodes_missing_value_tracks_true")?
            .absent_or_of_len(node_count)?,
        vote_treeids: of_votes(votes.tree_ids)?,
        vote_nodeids: of_votes(votes.node_ids)?,
        vote_targets: of_votes(votes.targets)?,
        vote_weights: floats(site, votes.weights)?.of_len(vote_count)?,
    };
    Ok(site
        .graph
        .call(call::PackForestByIds { targets }, lists, packed()))
}

fn forest_by_positions<'g>(site: &Site<'_, 'g>, targets: usize) -> Result<Value<'g>, String> {
    site.ignore(&["nodes_hitrates"]);
    let integers = |name| List::read(site, name, INTEGERS);
    let floats = |name| List::read(site, name, ANY_FLOATS);
    let node_count = integers("nodes_featureids")?.required()?.len;
    let of_nodes = |name| integers(name)?.of_len(node_count);
    let leaf_targets = integers("leaf_targetids")?.required()?;
    let lists = inputs::PackForestByPositions {
        tree_roots: integers("tree_roots")?.required()?.value,
        nodes_featureids: of_nodes("nodes_featureids")?,
        nodes_modes: List::read(site, "nodes_modes", &[Dtype::U8])?.of_len(node_count)?,
        nodes_splits: floats("nodes_splits")?.of_len(node_count)?,
        nodes_truenodeids: of_nodes("nodes_truenodeids")?,
        nodes_trueleafs: of_nodes("nodes_trueleafs")?,
        nodes_falsenodeids: of_nodes("nodes_falsenodeids")?,
        nodes_falseleafs: of_nodes("nodes_falseleafs")?,
        nodes_missing_value_tracks_true: integers("nodes_missing_value_tracks_true")?
            .absent_or_of_len(node_count)?,
        membership_values: floats("membership_values")?.value,
        leaf_targetids: leaf_targets.value,
        leaf_weights: floats("leaf_weights")?.of_len(leaf_targets.len)?,
    };
    Ok(site
        .graph
        .call(call::PackForestByPositions { targets }, lists, packed()))
}

fn classifier<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let features = tree_features(site)?;
    let labels = class_labels(site, "classlabels_int64s")?;
    let base_values = base_values(site)?;
    require(
        base_values.len <= labels.len,
        "it has more base values than classes",
    )?;
    let inputs = inputs::ForestClassify {
        features,
        forest: forest_by_ids(site, &CLASS_VOTES, labels.len)?,
        base_values: base_values.value,
        labels: labels.value,
    };
    let facts = vec![
        for_each_row(features, labels.value.dtype()),
        scores_for(features, Dtype::F32, labels.len),
    ];
    let transform = post_transform(site)?;
    Ok(site
        .graph
        .call_with_results(call::ForestClassify { transform }, inputs, facts))
}

fn regressor<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    const AGGREGATES: &[(&str, Aggregate)] = &[
        ("SUM", Aggregate::Sum),
        ("AVERAGE", Aggregate::Average),
        ("MIN", Aggregate::Min),
        ("MAX", Aggregate::Max),
    ];
    let features = tree_features(site)?;
    let targets = target_count(site)?;
    let regress = call::ForestRegress {
        aggregate: site.choice("aggregate_function", AGGREGATES)?,
        transform: post_transform(site)?,
        dtype: Dtype::F32,
    };
    let inputs = inputs::ForestRegress {
        features,
        forest: forest_by_ids(site, &TARGET_VOTES, targets)?,
        base_values: base_values(site)?.absent_or_of_len(targets)?,
    };
    let fact = scores_for(features, Dtype::F32, targets);
    Ok(vec![site.graph.call(regress, inputs, fact)])
}

/// What an attribute picks by its number.
fn numbered<T: Copy>(
    site: &Site<'_, '_>,
    name: &str,
    default: i64,
    choices: &[T],
) -> Result<T, String> {
    let number = site.int(name).unwrap_or(default);
    let choice = usize::try_from(number)
        .ok()
        .and_then(|position| choices.get(position));
    choice
        .copied()
        .ok_or_else(|| format!("the {name} {number} is not supported"))
}

fn ensemble<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // As ONNX Runtime numbers them. The specification has Softmax ahead of Logistic.
    const TRANSFORMS: &[PostTransform] = &[
        PostTransform::None,
        PostTransform::Logistic,
        PostTransform::Softmax,
        PostTransform::SoftmaxZero,
        PostTransform::Probit,
    ];
    const AGGREGATES: &[Aggregate] = &[
        Aggregate::Average,
        Aggregate::Sum,
        Aggregate::Min,
        Aggregate::Max,
    ];
    let features = tree_features(site)?;
    let targets = target_count(site)?;
    let regress = call::ForestRegress {
        aggregate: numbered(site, "aggregate_function", 1, AGGREGATES)?,
        transform: numbered(site, "post_transform", 0, TRANSFORMS)?,
        dtype: features.dtype(),
    };
    let inputs = inputs::ForestRegress {
        features,
        forest: forest_by_positions(site, targets)?,
        base_values: site.graph.absent(),
    };
    let fact = scores_for(features, features.dtype(), targets);
    Ok(vec![site.graph.call(regress, inputs, fact)])
}
