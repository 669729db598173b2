//! Takes rows down the trees.
//!
//! Which way a row turns cannot be predicted, so a step chooses without a jump, and several walks go side by side.

use std::ops::Range;

use super::{Node, Test, Trees, Vote};

/// How a feature can stand to a threshold, as bits.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const MISSING: u8 = 8;

/// How many walks go side by side.
const ABREAST: usize = 8;

/// A node. A leaf leads to itself.
struct Fork {
    threshold: f64,
    feature: u32,
    /// The second is taken if the feature stands as one of the bits in `outcomes` says.
    next: [u32; 2],
    outcomes: u8,
    /// Then the feature counts as equal if it is one of `Woods::members[part]`.
    tests_membership: bool,
    /// For a leaf, of `Woods::votes`.
    part: Range<u32>,
}

impl Fork {
    fn new(position: u32, node: Node) -> Self {
        let branch = match node {
            Node::Branch(branch) => branch,
            Node::Leaf(votes) => {
                return Self {
                    threshold: 0.0,
                    feature: 0,
                    next: [position; 2],
                    outcomes: 0,
                    tests_membership: false,
                    part: votes,
                };
            }
        };
        let missing = if branch.is_true_if_missing {
            MISSING
        } else {
            0
        };
        let mut next = [branch.if_false, branch.if_true];
        let outcomes = match branch.test {
            Test::LessOrEqual => LESS | EQUAL | missing,
            Test::Less => LESS | missing,
            Test::GreaterOrEqual => GREATER | EQUAL | missing,
            Test::Greater => GREATER | missing,
            Test::Equal | Test::Member => EQUAL | missing,
            // This holds for NaN on either side.
            Test::NotEqual => {
                next.reverse();
                EQUAL
            }
        };
        Self {
            threshold: branch.threshold,
            feature: branch.feature,
            next,
            outcomes,
            tests_membership: branch.test == Test::Member,
            part: branch.members,
        }
    }
}

/// Trees in the form that is walked.
pub struct Woods {
    pub roots: Vec<u32>,
    pub targets: usize,
    forks: Vec<Fork>,
    votes: Vec<Vote>,
    members: Vec<f64>,
}

/// Where one row is in one tree.
#[derive(Clone, Copy, Default)]
struct Walk {
    row: usize,
    position: u32,
}

fn part<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}

impl Woods {
    pub fn new(trees: Trees) -> Self {
        let forks = (0..).zip(trees.nodes).map(|(at, node)| Fork::new(at, node));
        Self {
            roots: trees.roots,
            targets: trees.targets,
            forks: forks.collect(),
            votes: trees.votes,
            members: trees.members,
        }
    }

    #[inline(always)]
    fn step(&self, position: u32, row: &[f64]) -> u32 {
        let fork = &self.forks[position as usize];
        // Trees that are only leaves take rows without features.
        let feature = row.get(fork.feature as usize).copied().unwrap_or(0.0);
        let standing = if fork.tests_membership {
            u8::from(part(&self.members, &fork.part).contains(&feature)) * EQUAL
        } else {
            (u8::from(feature < fork.threshold) * LESS)
                | (u8::from(feature == fork.threshold) * EQUAL)
                | (u8::from(feature > fork.threshold) * GREATER)
        };
        let outcome = standing | (u8::from(feature.is_nan()) * MISSING);
        fork.next[usize::from(outcome & fork.outcomes != 0)]
    }

    #[inline(never)]
    fn reach_leaves(&self, walks: &mut [Walk], features: &[f64], columns: usize) {
        let mut has_moved = true;
        while has_moved {
            has_moved = false;
            for walk in &mut *walks {
                let next = self.step(walk.position, &features[walk.row * columns..]);
                has_moved |= next != walk.position;
                walk.position = next;
            }
        }
    }

    /// Hands `count` the number of a row and the votes of the leaf that it reaches, tree after tree.
    pub fn descend(
        &self,
        features: &[f64],
        [rows, columns]: [usize; 2],
        mut count: impl FnMut(usize, &[Vote]),
    ) {
        let mut walks = [Walk::default(); ABREAST];
        let mut waiting = 0;
        for (tree, &position) in self.roots.iter().enumerate() {
            for row in 0..rows {
                walks[waiting] = Walk { row, position };
                waiting += 1;
                let is_last = tree + 1 == self.roots.len() && row + 1 == rows;
                if waiting < ABREAST && !is_last {
                    continue;
                }
                self.reach_leaves(&mut walks[..waiting], features, columns);
                for walk in &walks[..waiting] {
                    let leaf = &self.forks[walk.position as usize];
                    count(walk.row, part(&self.votes, &leaf.part));
                }
                waiting = 0;
            }
        }
    }
}
