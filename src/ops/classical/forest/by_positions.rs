//! Reads the trees of TreeEnsemble. Its leaves become the nodes after its branches.

use std::ops::Range;

use onnx_kiln_plan::call;

use super::{Branch, Node, Test, Trees, Vote, feature_number, flags, next, position_in};
use crate::error::bail;
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

type Lists = Inputs<call::PackForestByPositions>;

/// By their numbers in `nodes_modes`.
const TESTS: [Test; 7] = [
    Test::LessOrEqual,
    Test::Less,
    Test::GreaterOrEqual,
    Test::Greater,
    Test::Equal,
    Test::NotEqual,
    Test::Member,
];

/// The sets among `membership_values`. A NaN ends each, though the last may do without.
fn sets(members: &[f64]) -> impl Iterator<Item = Range<u32>> {
    let mut end = 0;
    members
        .split_inclusive(|member| member.is_nan())
        .map(move |set| {
            let start = end;
            end += set.len() as u32;
            start..end
        })
}

/// Each branch's child on one side.
fn children(lists: &Lists, ids: &Value, is_leaf: &Value) -> Result<Vec<u32>> {
    let (branches, leaves) = (ids.len(), lists.leaf_weights.len());
    let child = |(id, is_leaf)| match is_leaf {
        true => Ok(branches as u32 + position_in(ids, id, leaves, "leaves")?),
        false => position_in(ids, id, branches, "branches"),
    };
    ids.integers().zip(flags(is_leaf)).map(child).collect()
}

fn branches(lists: &Lists, members: &[f64]) -> Result<Vec<Node>> {
    let true_children = children(lists, &lists.nodes_truenodeids, &lists.nodes_trueleafs)?;
    let false_children = children(lists, &lists.nodes_falsenodeids, &lists.nodes_falseleafs)?;
    let mut features = lists.nodes_featureids.integers();
    let mut thresholds = lists.nodes_splits.floats();
    let mut missing = flags(&lists.nodes_missing_value_tracks_true);
    let mut sets = sets(members);

    let mut nodes = Vec::new();
    for (position, mode) in lists.nodes_modes.integers().enumerate() {
        let test = TESTS[position_in(&lists.nodes_modes, mode, TESTS.len(), "modes")? as usize];
        let set = if test == Test::Member {
            sets.next()
        } else {
            Some(0..0)
        };
        let Some(members) = set else {
            bail!(
                ModelMalformed,
                "'membership_values' has no set for branch {position}."
            )
        };
        nodes.push(Node::Branch(Branch {
            test,
            feature: feature_number(next(&mut features))?,
            threshold: next(&mut thresholds),
            members,
            is_true_if_missing: next(&mut missing),
            if_true: true_children[position],
            if_false: false_children[position],
        }));
    }
    Ok(nodes)
}

impl Run for call::PackForestByPositions {
    fn run(&self, _: &Context<'_>, lists: Inputs<Self>) -> Result<Value> {
        let members: Vec<f64> = lists.membership_values.floats().collect();
        let mut nodes = branches(&lists, &members)?;
        let root = |id| position_in(&lists.tree_roots, id, nodes.len(), "branches");
        let roots = lists
            .tree_roots
            .integers()
            .map(root)
            .collect::<Result<_>>()?;

        let mut votes = Vec::new();
        let leaves = lists
            .leaf_targetids
            .integers()
            .zip(lists.leaf_weights.floats());
        for (leaf, (target, weight)) in (0..).zip(leaves) {
            let target = position_in(&lists.leaf_targetids, target, self.targets, "targets")?;
            votes.push(Vote { target, weight });
            nodes.push(Node::Leaf(leaf..leaf + 1));
        }
        let trees = Trees {
            roots,
            nodes,
            votes,
            members,
            targets: self.targets,
        };
        trees.into_forest()
    }
}
