//! Takes rows down the trees.
//!
//! Which way a row turns cannot be predicted, so a step chooses without a jump, and many walks go side by side.

use std::ops::Range;

use super::{Branch, Node, Test, Trees, Vote};

/// How many walks go side by side.
const ABREAST: usize = 128;

/// Marks the position of a leaf.
const LEAF: u32 = 1 << 31;

/// A node. Every comparison of order becomes `feature <= threshold`.
#[derive(Default)]
struct Fork {
    threshold: f64,
    feature: u32,
    /// Where to go if the test fails, and if it holds.
    next: [u32; 2],
    if_missing: u32,
    question: Question,
    /// A branch's part of `Woods::members`, or a leaf's of `Woods::votes`.
    part: Range<u32>,
}

#[derive(Clone, Copy, Default)]
enum Question {
    #[default]
    AtMost,
    Equal,
    Member,
}

/// The greatest number below `threshold`, or one that nothing is at most.
fn below(threshold: f64) -> f64 {
    if threshold == f64::NEG_INFINITY {
        f64::NAN
    } else {
        threshold.next_down()
    }
}

impl Fork {
    /// `marked` adds `LEAF` to the position of a leaf.
    fn of_branch(branch: &Branch, marked: impl Fn(u32) -> u32) -> Self {
        let (if_false, if_true) = (marked(branch.if_false), marked(branch.if_true));
        let (as_asked, reversed) = ([if_false, if_true], [if_true, if_false]);
        let threshold = branch.threshold;
        let (question, threshold, next) = match branch.test {
            Test::Greater | Test::GreaterOrEqual if threshold.is_nan() => {
                (Question::AtMost, threshold, as_asked)
            }
            Test::LessOrEqual => (Question::AtMost, threshold, as_asked),
            Test::Less => (Question::AtMost, below(threshold), as_asked),
            Test::Greater => (Question::AtMost, threshold, reversed),
            Test::GreaterOrEqual => (Question::AtMost, below(threshold), reversed),
            Test::Equal => (Question::Equal, threshold, as_asked),
            Test::NotEqual => (Question::Equal, threshold, reversed),
            Test::Member => (Question::Member, threshold, as_asked),
        };
        let holds_if_missing = branch.is_true_if_missing || branch.test == Test::NotEqual;
        Self {
            threshold,
            feature: branch.feature,
            next,
            if_missing: as_asked[usize::from(holds_if_missing)],
            question,
            part: branch.members.clone(),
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
        let marked = |position: u32| match trees.nodes[position as usize] {
            Node::Leaf(_) => position | LEAF,
            Node::Branch(_) => position,
        };
        let fork = |node: &Node| match node {
            Node::Branch(branch) => Fork::of_branch(branch, marked),
            Node::Leaf(votes) => Fork {
                part: votes.clone(),
                ..Fork::default()
            },
        };
        Self {
            roots: trees.roots.iter().copied().map(marked).collect(),
            forks: trees.nodes.iter().map(fork).collect(),
            targets: trees.targets,
            votes: trees.votes,
            members: trees.members,
        }
    }

    #[inline(always)]
    fn step(&self, fork: &Fork, feature: f64) -> u32 {
        let holds = match fork.question {
            _ if feature.is_nan() => return fork.if_missing,
            Question::AtMost => feature <= fork.threshold,
            Question::Equal => feature == fork.threshold,
            Question::Member => part(&self.members, &fork.part).contains(&feature),
        };
        fork.next[usize::from(holds)]
    }

    #[inline(never)]
    fn reach_leaves(&self, walks: &mut [Walk], features: &[f64], columns: usize) {
        // The numbers of the walks that are at a branch come first.
        let mut going = [0_u8; ABREAST];
        let mut count = 0;
        for (number, walk) in walks.iter().enumerate() {
            going[count] = number as u8;
            count += usize::from(walk.position < LEAF);
        }
        while count > 0 {
            for at in 0..std::mem::take(&mut count) {
                let number = going[at];
                let walk = &mut walks[usize::from(number)];
                let fork = &self.forks[walk.position as usize];
                let feature = features[walk.row * columns + fork.feature as usize];
                walk.position = self.step(fork, feature);
                going[count] = number;
                count += usize::from(walk.position < LEAF);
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
        let mut finish = |walks: &mut [Walk]| {
            self.reach_leaves(walks, features, columns);
            for walk in walks {
                let leaf = &self.forks[(walk.position - LEAF) as usize];
                count(walk.row, part(&self.votes, &leaf.part));
            }
        };
        let mut walks = [Walk::default(); ABREAST];
        let mut waiting = 0;
        for &position in &self.roots {
            for row in 0..rows {
                walks[waiting] = Walk { row, position };
                waiting += 1;
                if waiting == ABREAST {
                    finish(&mut walks);
                    waiting = 0;
                }
            }
        }
        finish(&mut walks[..waiting]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBERS: [f64; 7] = [
        f64::NEG_INFINITY,
        -1.0,
        -0.0,
        0.0,
        1.0,
        f64::INFINITY,
        f64::NAN,
    ];

    fn stump(test: Test, threshold: f64, is_true_if_missing: bool) -> Woods {
        let branch = Branch {
            test,
            feature: 0,
            threshold,
            members: 0..1,
            is_true_if_missing,
            if_false: 1,
            if_true: 2,
        };
        let vote = |target| Vote {
            target,
            weight: 1.0,
        };
        Woods::new(Trees {
            roots: vec![0],
            nodes: vec![Node::Branch(branch), Node::Leaf(0..1), Node::Leaf(1..2)],
            votes: vec![vote(0), vote(1)],
            members: vec![threshold],
            targets: 2,
        })
    }

    #[test]
    fn each_test_turns_as_it_is_written() {
        type Comparison = fn(&f64, &f64) -> bool;
        let definitions: [(Test, Comparison); 7] = [
            (Test::LessOrEqual, f64::le),
            (Test::Less, f64::lt),
            (Test::GreaterOrEqual, f64::ge),
            (Test::Greater, f64::gt),
            (Test::Equal, f64::eq),
            (Test::NotEqual, f64::ne),
            (Test::Member, f64::eq),
        ];
        for (test, holds) in definitions {
            for (threshold, if_missing) in NUMBERS.iter().flat_map(|t| [(t, false), (t, true)]) {
                let mut turns = Vec::new();
                let woods = stump(test, *threshold, if_missing);
                woods.descend(&NUMBERS, [NUMBERS.len(), 1], |_, votes| {
                    turns.push(votes[0].target == 1);
                });
                let expected = NUMBERS.map(|x| holds(&x, threshold) || if_missing && x.is_nan());
                assert_eq!(turns, expected, "test {} of {threshold}", test as u8);
            }
        }
    }
}
