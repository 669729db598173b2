//! Reads the trees of TreeEnsembleClassifier and TreeEnsembleRegressor.

use std::collections::{HashMap, HashSet};

use onnx_kiln_plan::call;

use super::{Branch, Node, Test, Trees, Vote, feature_number, flags, next, position_in};
use crate::error::{bail, ensure};
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

type Lists = Inputs<call::PackForestByIds>;

/// The nodes' positions, by the ids of their tree and their own.
struct Positions(HashMap<(i64, i64), u32>);

impl Positions {
    fn of(lists: &Lists) -> Result<Self> {
        let mut positions = HashMap::new();
        let ids = lists
            .nodes_treeids
            .integers()
            .zip(lists.nodes_nodeids.integers());
        for (position, (tree, node)) in (0..).zip(ids) {
            let earlier = positions.insert((tree as i64, node as i64), position);
            ensure!(
                earlier.is_none(),
                ModelMalformed,
                "tree {tree} has two nodes with the id {node}."
            );
        }
        Ok(Self(positions))
    }

    fn find(&self, tree: i128, node: i128) -> Result<u32> {
        match self.0.get(&(tree as i64, node as i64)) {
            Some(&position) => Ok(position),
            None => bail!(ModelMalformed, "tree {tree} has no node {node}."),
        }
    }
}

/// A tree's root is the first of its nodes.
fn roots(tree_ids: &Value) -> Vec<u32> {
    let mut seen = HashSet::new();
    let firsts = (0..)
        .zip(tree_ids.integers())
        .filter(|&(_, tree)| seen.insert(tree));
    firsts.map(|(position, _)| position).collect()
}

/// `None` for a leaf.
fn test(mode: &[u8]) -> Result<Option<Test>> {
    Ok(Some(match mode {
        b"LEAF" => return Ok(None),
        b"BRANCH_LEQ" => Test::LessOrEqual,
        b"BRANCH_LT" => Test::Less,
        b"BRANCH_GTE" => Test::GreaterOrEqual,
        b"BRANCH_GT" => Test::Greater,
        b"BRANCH_EQ" => Test::Equal,
        b"BRANCH_NEQ" => Test::NotEqual,
        _ => bail!(
            ModelMalformed,
            "'nodes_modes' holds the unknown mode '{:.40}'.",
            String::from_utf8_lossy(mode)
        ),
    }))
}

/// The votes in the order of their nodes, and where each node's begin. A last entry says where they all end.
fn votes_by_node(
    lists: &Lists,
    positions: &Positions,
    targets: usize,
) -> Result<(Vec<Vote>, Vec<u32>)> {
    let mut owners = Vec::new();
    let mut starts = vec![0; lists.nodes_treeids.len() + 1];
    for (tree, node) in lists
        .vote_treeids
        .integers()
        .zip(lists.vote_nodeids.integers())
    {
        let owner = positions.find(tree, node)?;
        owners.push(owner);
        starts[owner as usize + 1] += 1;
    }
    for node in 1..starts.len() {
        starts[node] += starts[node - 1];
    }

    let mut votes = vec![Vote::default(); owners.len()];
    let mut free = starts.clone();
    let listed = lists
        .vote_targets
        .integers()
        .zip(lists.vote_weights.floats());
    for (owner, (target, weight)) in owners.into_iter().zip(listed) {
        let target = position_in(&lists.vote_targets, target, targets, "classes or targets")?;
        votes[free[owner as usize] as usize] = Vote { target, weight };
        free[owner as usize] += 1;
    }
    Ok((votes, starts))
}

fn nodes(
    cx: &Context<'_>,
    lists: &Lists,
    positions: &Positions,
    vote_starts: &[u32],
) -> Result<Vec<Node>> {
    let strings = cx.strings.borrow();
    let mut trees = lists.nodes_treeids.integers();
    let mut features = lists.nodes_featureids.integers();
    let mut thresholds = lists.nodes_values.floats();
    let mut true_ids = lists.nodes_truenodeids.integers();
    let mut false_ids = lists.nodes_falsenodeids.integers();
    let mut missing = flags(&lists.nodes_missing_value_tracks_true);

    let mut nodes = Vec::with_capacity(trees.len());
    for (position, mode) in strings.texts(&lists.nodes_modes).enumerate() {
        let (tree, feature, threshold) =
            (next(&mut trees), next(&mut features), next(&mut thresholds));
        let (true_id, false_id) = (next(&mut true_ids), next(&mut false_ids));
        let is_true_if_missing = next(&mut missing);
        nodes.push(match test(mode)? {
            None => Node::Leaf(vote_starts[position]..vote_starts[position + 1]),
            Some(test) => Node::Branch(Branch {
                test,
                feature: feature_number(feature)?,
                threshold,
                members: 0..0,
                is_true_if_missing,
                if_true: positions.find(tree, true_id)?,
                if_false: positions.find(tree, false_id)?,
            }),
        });
    }
    Ok(nodes)
}

/// With one target, ONNX Runtime counts no more than that. skl2onnx relies on it when it exports decision paths.
fn keep_first_vote(node: &mut Node) {
    if let Node::Leaf(votes) = node {
        votes.end = votes.end.min(votes.start + 1);
    }
}

impl Run for call::PackForestByIds {
    fn run(&self, cx: &Context<'_>, lists: Inputs<Self>) -> Result<Value> {
        let positions = Positions::of(&lists)?;
        let (votes, vote_starts) = votes_by_node(&lists, &positions, self.targets)?;
        let mut nodes = nodes(cx, &lists, &positions, &vote_starts)?;
        if self.targets == 1 {
            nodes.iter_mut().for_each(keep_first_vote);
        }
        let trees = Trees {
            roots: roots(&lists.nodes_treeids),
            nodes,
            votes,
            members: Vec::new(),
            targets: self.targets,
        };
        trees.into_forest()
    }
}
