//! Counts the n-grams of a vocabulary in rows of tokens.

use std::collections::HashMap;

use onnx_kiln_plan::{Dtype, NgramScore, call};

use super::keys::{Key, keys_of};
use super::{Matrix, pack, unpack};
use crate::error::{bail, ensure};
use crate::memory::MAX_ELEMENTS;
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

/// The empty prefix.
const ROOT: usize = 0;

/// A tree of the n-grams' prefixes. Tokens and prefixes go by numbers.
struct Vocabulary {
    tokens: HashMap<Key, usize>,
    /// From a prefix and a token to the prefix that they make.
    longer: HashMap<(usize, usize), usize>,
    /// For each prefix that is an n-gram, its column in the output.
    columns: Vec<Option<usize>>,
    width: usize,
    /// By column, as ONNX Runtime reads them. It may be empty.
    weights: Vec<f64>,
}

impl Vocabulary {
    fn add(&mut self, ngram: impl Iterator<Item = Key>, column: usize) -> Result<()> {
        let mut prefix = ROOT;
        for key in ngram {
            let unused = self.tokens.len();
            let token = *self.tokens.entry(key).or_insert(unused);
            prefix = *self
                .longer
                .entry((prefix, token))
                .or_insert(self.columns.len());
            if prefix == self.columns.len() {
                self.columns.push(None);
            }
        }
        let earlier = self.columns[prefix].replace(column);
        ensure!(
            earlier.is_none(),
            ModelMalformed,
            "its pool has an n-gram twice."
        );
        Ok(())
    }

    /// Counts the n-grams that `tokens` begins with. A token that is in none of them is `None`.
    fn count_leading(
        &self,
        tokens: impl Iterator<Item = Option<usize>>,
        min_length: usize,
        counts: &mut [f64],
    ) {
        let mut prefix = ROOT;
        for (length, token) in (1..).zip(tokens) {
            let Some(&longer) = token.and_then(|token| self.longer.get(&(prefix, token))) else {
                return;
            };
            prefix = longer;
            if let Some(column) = self.columns[prefix].filter(|_| length >= min_length) {
                counts[column] += 1.0;
            }
        }
    }

    fn count(&self, row: &[Option<usize>], how: &call::CountNgrams, counts: &mut [f64]) {
        let most_skipped = if how.max_length == 1 {
            0
        } else {
            how.max_skip.min(row.len())
        };
        for skipped in 0..=most_skipped {
            // A single token skips nothing, so it counts once.
            let min_length = if skipped == 0 {
                how.min_length
            } else {
                how.min_length.max(2)
            };
            for start in 0..row.len() {
                let tokens = row[start..].iter().copied().step_by(skipped + 1);
                self.count_leading(tokens.take(how.max_length), min_length, counts);
            }
        }
    }

    fn weigh(&self, counts: &mut [f64], score: NgramScore) {
        for (column, count) in counts
            .iter_mut()
            .enumerate()
            .filter(|(_, count)| **count > 0.0)
        {
            let weight = self.weights.get(column).copied().unwrap_or(1.0);
            match score {
                NgramScore::Count => {}
                NgramScore::Weight => *count = weight,
                NgramScore::WeightedCount => *count *= weight,
            }
        }
    }
}

/// The length of each n-gram in the pool. `starts` says where those of each length begin.
fn lengths(starts: &[i64], pool_len: usize) -> Result<Vec<usize>> {
    let ends = starts[1..].iter().copied().chain([pool_len as i64]);
    let mut lengths = Vec::new();
    for (length, (&start, end)) in (1..).zip(starts.iter().zip(ends)) {
        let fits =
            0 <= start && start <= end && end <= pool_len as i64 && (end - start) % length == 0;
        ensure!(
            fits,
            ModelMalformed,
            "'ngram_counts' does not divide its pool into n-grams of length {length}."
        );
        lengths.extend(std::iter::repeat_n(
            length as usize,
            ((end - start) / length) as usize,
        ));
    }
    Ok(lengths)
}

impl Run for call::PackNgrams {
    fn run(&self, cx: &Context<'_>, lists: Inputs<Self>) -> Result<Value> {
        let starts = lists.ngram_counts.ints();
        let lengths = lengths(&starts, lists.pool.len())?;
        let columns = lists.ngram_indexes.ints();
        ensure!(
            lengths.len() <= columns.len(),
            ModelMalformed,
            "its pool has {} n-grams, but 'ngram_indexes' has {} elements.",
            lengths.len(),
            columns.len()
        );
        let limit = lists.weights.present().map_or(MAX_ELEMENTS, Value::len) as i64;
        if let Some(column) = columns.iter().find(|column| !(0..limit).contains(column)) {
            bail!(
                ModelMalformed,
                "'ngram_indexes' holds {column}, which is not from 0 to {}.",
                limit - 1
            );
        }

        let mut vocabulary = Vocabulary {
            tokens: HashMap::new(),
            longer: HashMap::new(),
            columns: vec![None],
            width: columns.iter().max().map_or(0, |&last| last as usize + 1),
            weights: lists.weights.floats().collect(),
        };
        let strings = cx.strings.borrow();
        let mut pool = keys_of(&strings, &lists.pool).skip(starts[0] as usize);
        for (length, column) in lengths.into_iter().zip(columns) {
            vocabulary.add(pool.by_ref().take(length), column as usize)?;
        }
        Ok(pack(vocabulary))
    }
}

impl Run for call::CountNgrams {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let vocabulary: &Vocabulary = unpack(&inputs.ngrams);
        let width = vocabulary.width;
        let (rows, row_len, dims) = match *inputs.tokens.dims() {
            [] | [_] => (1, inputs.tokens.len(), vec![width]),
            [rows, row_len] => (rows, row_len, vec![rows, width]),
            _ => bail!(
                ShapeMismatch,
                "its tokens have the shape {:?}, not one or two dimensions.",
                inputs.tokens.dims()
            ),
        };
        let mut counts = Matrix::zeros(rows, width)?;
        let strings = cx.strings.borrow();
        let mut tokens =
            keys_of(&strings, &inputs.tokens).map(|key| vocabulary.tokens.get(&key).copied());
        for number in 0..rows {
            let row: Vec<Option<usize>> = tokens.by_ref().take(row_len).collect();
            vocabulary.count(&row, self, counts.row(number));
            vocabulary.weigh(counts.row(number), self.score);
        }
        Value::from_floats(Dtype::F32, &dims, counts.elements.into_iter())
    }
}
