//! Ensembles of decision trees. Both of ONNX's forms become one, which is checked when it is made.

mod by_ids;
mod by_positions;
mod outputs;
mod walk;

use std::ops::Range;

use onnx_kiln_plan::{Aggregate, Dtype};

use self::walk::Woods;
use super::{matrix_dims, pack};
use crate::error::{bail, ensure};
use crate::{Result, Value};

/// What a branch asks of its feature.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    LessOrEqual,
    Less,
    GreaterOrEqual,
    Greater,
    Equal,
    NotEqual,
    Member,
}

#[derive(Clone)]
struct Branch {
    test: Test,
    feature: u32,
    threshold: f64,
    /// Of `Trees::members`.
    members: Range<u32>,
    is_true_if_missing: bool,
    if_true: u32,
    if_false: u32,
}

#[derive(Clone)]
enum Node {
    Branch(Branch),
    /// With its part of `Trees::votes`.
    Leaf(Range<u32>),
}

#[derive(Clone, Copy, Default)]
struct Vote {
    target: u32,
    weight: f64,
}

/// Nodes go by their positions.
struct Trees {
    roots: Vec<u32>,
    nodes: Vec<Node>,
    votes: Vec<Vote>,
    members: Vec<f64>,
    targets: usize,
}

struct Forest {
    trees: Woods,
    /// How many features a row must have.
    feature_count: u64,
    /// Whether all votes are for the same target, as when a classifier has one score for two classes.
    has_one_target: bool,
    has_negative_weights: bool,
}

/// A row's total for one target. `None` until a tree has voted for it.
type Tally = Option<f64>;

/// One of a list's elements, as a position among `count` things.
fn position_in(list: &Value, element: i128, count: usize, things: &str) -> Result<u32> {
    ensure!(
        (0..count as i128).contains(&element),
        ModelMalformed,
        "'{}' holds {element}, but there are {count} {things}.",
        list.name().unwrap_or_default()
    );
    Ok(element as u32)
}

fn feature_number(id: i128) -> Result<u32> {
    match u32::try_from(id) {
        Ok(number) => Ok(number),
        Err(_) => bail!(
            ModelMalformed,
            "'nodes_featureids' holds {id}, which is no feature's number."
        ),
    }
}

/// The elements of a list of flags, which may be absent.
fn flags(list: &Value) -> impl Iterator<Item = bool> {
    list.integers()
        .map(|flag| flag != 0)
        .chain(std::iter::repeat(false))
}

/// The next element of one of several lists that are read in step.
fn next<T>(list: &mut impl Iterator<Item = T>) -> T {
    list.next()
        .expect("the compiler checks the lengths of the lists")
}

impl Node {
    fn children(&self) -> impl Iterator<Item = usize> {
        let children = match self {
            Self::Branch(branch) => Some([branch.if_true as usize, branch.if_false as usize]),
            Self::Leaf(_) => None,
        };
        children.into_iter().flatten()
    }
}

impl Trees {
    /// Takes away the nodes that nothing leads to, until none is left or the rest hang on a cycle. Branches may share a
    /// child, as LightGBM's tests of categories do.
    fn has_cycle(&self) -> bool {
        let mut parents = vec![0_u32; self.nodes.len()];
        for child in self.nodes.iter().flat_map(Node::children) {
            parents[child] += 1;
        }
        let mut free: Vec<usize> = (0..parents.len())
            .filter(|&node| parents[node] == 0)
            .collect();
        while let Some(node) = free.pop() {
            for child in self.nodes[node].children() {
                parents[child] -= 1;
                if parents[child] == 0 {
                    free.push(child);
                }
            }
        }
        parents.iter().any(|&count| count > 0)
    }

    /// All positions must be in range.
    fn into_forest(self) -> Result<Value> {
        ensure!(
            !self.has_cycle(),
            ModelMalformed,
            "a tree's branches lead in a circle."
        );
        let features_needed = |node: &Node| match node {
            Node::Branch(branch) => u64::from(branch.feature) + 1,
            Node::Leaf(_) => 0,
        };
        Ok(pack(Forest {
            feature_count: self.nodes.iter().map(features_needed).max().unwrap_or(0),
            has_one_target: self
                .votes
                .iter()
                .all(|vote| vote.target == self.votes[0].target),
            has_negative_weights: self.votes.iter().any(|vote| vote.weight < 0.0),
            trees: Woods::new(self),
        }))
    }
}

/// Sums are rounded as in the features' type, and taken in the trees' order. A tie between classes, which is common in a
/// random forest, then falls as it does in ONNX Runtime.
fn rounded(number: f64, dtype: Dtype) -> f64 {
    if dtype == Dtype::F64 {
        number
    } else {
        (number as f32).into()
    }
}

impl Forest {
    /// Rows go through the trees in blocks, so that a tree stays in the cache meanwhile.
    fn rows_per_block(&self, columns: usize) -> usize {
        const BLOCK_ELEMENTS: usize = 1 << 14;
        (BLOCK_ELEMENTS / columns.max(self.trees.targets)).max(1)
    }

    /// Hands each row's number and tallies to `finish`. An average is left as a sum.
    fn tally(
        &self,
        features: &Value,
        aggregate: Aggregate,
        finish: &mut dyn FnMut(usize, &mut [Tally]),
    ) -> Result<()> {
        let [rows, columns] = matrix_dims(features)?;
        ensure!(
            columns as u64 >= self.feature_count,
            ShapeMismatch,
            "its input has {columns} features, but its trees read {}.",
            self.feature_count
        );
        let (trees, dtype) = (&self.trees, features.dtype());
        let combine = |total: f64, weight: f64| match aggregate {
            Aggregate::Sum | Aggregate::Average => rounded(total + weight, dtype),
            Aggregate::Min => total.min(weight),
            Aggregate::Max => total.max(weight),
        };

        let block_rows = self.rows_per_block(columns);
        for first in (0..rows).step_by(block_rows) {
            let count = block_rows.min(rows - first);
            let own_rows = features.with_layout(features.layout().slice(0, first, count, 1));
            let block = own_rows.row_major()?.to_doubles()?;
            let mut tallies = vec![None; count * trees.targets];
            trees.descend(&block, [count, columns], |row, votes| {
                for &Vote { target, weight } in votes {
                    let tally: &mut Tally = &mut tallies[row * trees.targets + target as usize];
                    *tally = Some(tally.map_or(weight, |total| combine(total, weight)));
                }
            });
            for (row, tallies) in tallies.chunks_exact_mut(trees.targets).enumerate() {
                finish(first + row, tallies);
            }
        }
        Ok(())
    }
}
