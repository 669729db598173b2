//! Counts the n-grams of a vocabulary in rows of tokens.

use onnx_kiln_plan::{Dtype, NgramScore, call};

use super::keys::{Key, Numbering, Table, keys_of};
use super::{Matrix, pack, unpack};
use crate::error::{bail, ensure};
use crate::memory::MAX_ELEMENTS;
use crate::ops::{Inputs, Run};
use crate::{Context, Result, Value};

/// The empty prefix.
const ROOT: usize = 0;

#[derive(Clone, Copy)]
struct Ngram {
    /// In the output.
    column: usize,
    weight: f64,
}

impl Ngram {
    fn note(self, score: NgramScore, scores: &mut [f64]) {
        let total = &mut scores[self.column];
        match score {
            NgramScore::Count => *total += 1.0,
            NgramScore::Weight => *total = self.weight,
            NgramScore::WeightedCount => *total += self.weight,
        }
    }
}

/// A tree of the n-grams' prefixes. Tokens and prefixes go by numbers.
struct Vocabulary {
    tokens: Numbering,
    /// From a prefix and a token to the prefix that they make.
    longer: Table<(usize, usize)>,
    /// For each prefix, the n-gram that it is.
    ngrams: Vec<Option<Ngram>>,
    width: usize,
}

impl Vocabulary {
    fn add<'a>(&mut self, keys: impl Iterator<Item = Key<'a>>, ngram: Ngram) -> Result<()> {
        let mut prefix = ROOT;
        for key in keys {
            let token = self.tokens.get(key).unwrap_or(self.tokens.len());
            self.tokens.insert(key, token);
            prefix = *self
                .longer
                .entry((prefix, token))
                .or_insert(self.ngrams.len());
            if prefix == self.ngrams.len() {
                self.ngrams.push(None);
            }
        }
        let earlier = self.ngrams[prefix].replace(ngram);
        ensure!(
            earlier.is_none(),
            ModelMalformed,
            "its pool has an n-gram twice."
        );
        Ok(())
    }

    /// Finds the n-grams that `tokens` begins with. A token that is in none of them is `None`.
    fn find_leading(
        &self,
        tokens: impl Iterator<Item = Option<usize>>,
        min_length: usize,
        found: &mut impl FnMut(Ngram),
    ) {
        let mut prefix = ROOT;
        for (length, token) in (1..).zip(tokens) {
            let Some(&longer) = token.and_then(|token| self.longer.get(&(prefix, token))) else {
                return;
            };
            prefix = longer;
            if let Some(ngram) = self.ngrams[prefix].filter(|_| length >= min_length) {
                found(ngram);
            }
        }
    }

    fn count(&self, row: &[Option<usize>], how: &call::CountNgrams, counts: &mut [f64]) {
        let mut found = |ngram: Ngram| ngram.note(how.score, counts);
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
                self.find_leading(tokens.take(how.max_length), min_length, &mut found);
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
        let limit = MAX_ELEMENTS as i64;
        if let Some(column) = columns.iter().find(|column| !(0..limit).contains(column)) {
            bail!(
                ModelMalformed,
                "'ngram_indexes' holds {column}, which is not from 0 to {}.",
                limit - 1
            );
        }

        let mut vocabulary = Vocabulary {
            tokens: Numbering::default(),
            longer: Table::default(),
            ngrams: vec![None],
            width: columns.iter().max().map_or(0, |&last| last as usize + 1),
        };
        let strings = cx.strings.borrow();
        let mut pool = keys_of(&strings, &lists.pool).skip(starts[0] as usize);
        let mut weights = lists.weights.floats();
        for (length, column) in lengths.into_iter().zip(columns) {
            let ngram = Ngram {
                column: column as usize,
                weight: weights.next().unwrap_or(1.0),
            };
            vocabulary.add(pool.by_ref().take(length), ngram)?;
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
        let mut tokens = keys_of(&strings, &inputs.tokens).map(|key| vocabulary.tokens.get(key));
        for number in 0..rows {
            let row: Vec<Option<usize>> = tokens.by_ref().take(row_len).collect();
            vocabulary.count(&row, self, counts.row(number));
        }
        Value::from_doubles(Dtype::F32, &dims, counts.elements)
    }
}
