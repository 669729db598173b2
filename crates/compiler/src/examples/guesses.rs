//! Sizes to try for the dimensions that nothing settles, the likeliest first.

use std::collections::BTreeMap;

use super::dimensions::{Dimensions, Kind};
use super::uses::{Extent, InputUses, Uses};

/// Suits networks that halve an image five times, and is a plausible sentence.
pub const DEFAULT_SIZE: usize = 32;

/// What models are commonly trained on, and then small sizes for short tables of positions.
const USUAL_SIZES: [usize; 17] = [
    224, 256, 512, 64, 128, 384, 28, 96, 160, 299, 320, 640, 1024, 16, 8, 4, 1,
];
/// For signals and spectra: too large for an image's side.
const USUAL_LENGTHS: [usize; 3] = [3000, 4096, 16000];
/// Class, distillation and register tokens, which a table of positions has beside the patches.
const EXTRA_TOKENS: [usize; 4] = [1, 0, 2, 5];
/// The length that a strided signal should keep, so that there is something to compare.
const FRAMES: usize = 16;
const MOST_DERIVED: usize = 4;

#[derive(Clone, Default, PartialEq)]
pub struct Guess {
    /// By variable.
    pub sizes: BTreeMap<String, usize>,
    /// The most that any other length may be.
    pub longest: Option<usize>,
}

impl Guess {
    fn with(mut self, variables: &[&str], size: usize) -> Self {
        let sizes = variables.iter().map(|&variable| (variable.into(), size));
        self.sizes.extend(sizes);
        self
    }
}

fn side_of_square(count: usize) -> Option<usize> {
    let side = count.isqrt();
    (side > 1 && side * side == count).then_some(side)
}

/// The sizes that the graph suggests for an input with this many open axes.
fn derived_sizes(uses: &InputUses, open_axes: usize) -> Vec<usize> {
    let mut sizes = Vec::new();
    for &Extent { size, stride } in &uses.extents {
        let mut patches = EXTRA_TOKENS
            .iter()
            .filter_map(|&extra| size.checked_sub(extra));
        let side = patches.find_map(side_of_square).filter(|_| open_axes == 2);
        let as_axis = (open_axes == 1 || stride > 1).then_some(size);
        let found = side.into_iter().chain(as_axis);
        sizes.extend(found.map(|size| size.saturating_mul(stride)));
    }
    if open_axes == 1 && uses.stride > DEFAULT_SIZE {
        sizes.push(uses.stride.saturating_mul(FRAMES));
    }
    let largest = if open_axes == 1 { 1 << 20 } else { 1 << 11 };
    let mut distinct = Vec::new();
    for size in sizes {
        if size <= largest && distinct.len() < MOST_DERIVED && !distinct.contains(&size) {
            distinct.push(size);
        }
    }
    distinct
}

/// The open dimensions of one input, which change together as an image's sides do.
struct Group<'a> {
    variables: Vec<&'a str>,
    derived: Vec<usize>,
}

/// Few models have more inputs whose sizes are independent, and each adds a score of runs to a failing search.
const MOST_GROUPS: usize = 4;

fn groups<'a>(dimensions: &'a Dimensions, uses: &Uses) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for (input, uses) in uses.inputs.iter().enumerate() {
        let variables = dimensions.in_input(input, Kind::Open);
        let derived = derived_sizes(uses, variables.len());
        match groups.iter_mut().find(|group| group.variables == variables) {
            Some(group) => group.derived.extend(derived),
            None if variables.is_empty() => {}
            None => groups.push(Group { variables, derived }),
        }
    }
    groups.truncate(MOST_GROUPS);
    groups
}

pub fn guesses(dimensions: &Dimensions, uses: &Uses) -> Vec<Guess> {
    let groups = groups(dimensions, uses);
    let mut likeliest = Guess::default();
    for Group { variables, derived } in &groups {
        if let Some(&size) = derived.first() {
            likeliest = likeliest.with(variables, size);
        }
    }

    let mut guesses = vec![Guess::default(), likeliest.clone()];
    for Group { variables, derived } in &groups {
        let vary = |&size: &usize| likeliest.clone().with(variables, size);
        guesses.extend(derived.iter().map(vary));
    }
    guesses.extend([8, 2, 1].map(|longest| Guess {
        longest: Some(longest),
        ..likeliest.clone()
    }));
    // What is open in the other inputs may be a batch that is not their first axis, as in a recurrent state.
    let all_open: Vec<_> = groups
        .iter()
        .flat_map(|group| group.variables.clone())
        .collect();
    let least = Guess::default().with(&all_open, 1);
    for size in USUAL_SIZES.into_iter().chain(USUAL_LENGTHS) {
        for Group { variables, .. } in &groups {
            let largest = match variables.len() {
                1 => usize::MAX,
                2 => 1024,
                _ => 128,
            };
            if size <= largest {
                guesses.push(likeliest.clone().with(variables, size));
                guesses.push(least.clone().with(variables, size));
            }
        }
    }
    // One axis of several may be a count of channels or the like, which no weight has shown.
    let several = groups.iter().filter(|group| group.variables.len() > 1);
    for variable in several.flat_map(|group| group.variables.iter().take(MOST_GROUPS)) {
        guesses.extend([1, 3].map(|size| likeliest.clone().with(&[variable], size)));
    }
    guesses
}
