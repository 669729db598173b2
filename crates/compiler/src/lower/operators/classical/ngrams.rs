//! TfIdfVectorizer.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{NgramScore, call, inputs};

use super::attributes::{FLOATS, INTEGERS, List, STRINGS};
use super::packed;
use crate::ir::{Dim, Fact};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[operator("TfIdfVectorizer", &["X"], vectorize).with_integer_weights()];

const MODES: &[(&str, NgramScore)] = &[
    ("TF", NgramScore::Count),
    ("IDF", NgramScore::Weight),
    ("TFIDF", NgramScore::WeightedCount),
];

fn settings(site: &Site<'_, '_>) -> Result<call::CountNgrams, String> {
    let min_length = site.size("min_gram_length")?;
    let max_length = site.size("max_gram_length")?;
    require(
        min_length <= max_length,
        "its 'min_gram_length' is above its 'max_gram_length'",
    )?;
    let max_skip = usize::try_from(site.int("max_skip_count").unwrap_or(0));
    Ok(call::CountNgrams {
        min_length,
        max_length,
        max_skip: max_skip.map_err(|_| "its 'max_skip_count' is negative")?,
        score: site.choice("mode", MODES)?,
    })
}

fn vectorize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let tokens = site.input("X")?;
    let pool = List::one_of(
        site,
        &[("pool_int64s", INTEGERS), ("pool_strings", STRINGS)],
    )?
    .required()?
    .value;
    let fits_pool = match pool.dtype() {
        Dtype::STRING => tokens.dtype() == Dtype::STRING,
        _ => tokens.dtype().is_signed_integer(),
    };
    if !fits_pool {
        return Err(format!(
            "its input has the type {}, but its pool has {}",
            tokens.dtype(),
            pool.dtype()
        ));
    }
    let indexes = List::read(site, "ngram_indexes", INTEGERS)?.required()?;
    let lists = inputs::PackNgrams {
        pool,
        ngram_counts: List::read(site, "ngram_counts", INTEGERS)?
            .required()?
            .value,
        ngram_indexes: indexes.value,
        weights: List::read(site, "weights", FLOATS)?.absent_or_of_len(indexes.len)?,
    };
    let ngrams = site.graph.call(call::PackNgrams {}, lists, packed());
    let dims = match tokens.rank() {
        Some(0) => Some(vec![Dim::Unknown]),
        _ => tokens.with_dim(-1, Dim::Unknown),
    };
    let fact = Fact::new(Dtype::F32, dims).on_host(true);
    Ok(vec![site.graph.call(
        settings(site)?,
        inputs::CountNgrams { tokens, ngrams },
        fact,
    )])
}
