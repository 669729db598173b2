//! Writes the new tokens into a cache, behind each sequence's own past.

use onnx_kiln_plan::{call, inputs};

use super::storage::Storage;
use super::tokens::NewTokens;
use crate::ir::{Dim, Fact, Value, within};
use crate::lower::Site;
use crate::lower::operators::attention::heads::{Cached, LENGTH, swap_heads_and_length};
use crate::lower::operators::indexing::gather_tuples;
use crate::lower::operators::padding::padded;

pub struct Cache<'g> {
    tokens: NewTokens<'g>,
    sliding: Option<Sliding<'g>>,
}

/// A cache that keeps only the latest tokens, from its first place on.
#[derive(Clone, Copy)]
struct Sliding<'g> {
    capacity: Value<'g>,
    window_size: i64,
}

impl<'g> Sliding<'g> {
    /// How many tokens of sequences of these lengths it holds. When it overflows, it drops as many at once as the
    /// window can spare.
    fn resident(self, lengths: Value<'g>) -> Value<'g> {
        let dropped_at_once = self.capacity - (self.window_size - 1) as f64;
        let excess = (lengths - self.capacity).max(0.0);
        let drops = (excess + dropped_at_once - 1.0) / dropped_at_once;
        lengths - drops * dropped_at_once
    }
}

impl<'g> Cache<'g> {
    pub fn of(
        site: &Site<'_, 'g>,
        tokens: NewTokens<'g>,
        local_window_size: Option<i64>,
    ) -> Result<Self, String> {
        if !site.flag("sliding_window_cache", false) {
            return Ok(Self {
                tokens,
                sliding: None,
            });
        }
        let window_size = local_window_size.ok_or("a sliding cache needs a local_window_size")?;
        let past_key = site.input("past_key")?;
        let capacity = past_key.size_of(LENGTH);
        let capacity = within(
            "the capacity of a sliding cache",
            capacity,
            window_size as f64,
            f64::from(i32::MAX),
        );
        let sliding = Sliding {
            capacity,
            window_size,
        };
        Ok(Self {
            tokens,
            sliding: Some(sliding),
        })
    }

    pub fn slides(&self) -> bool {
        self.sliding.is_some()
    }

    /// Where the new tokens lie among those in use.
    pub fn places(&self) -> NewTokens<'g> {
        let tokens = self.tokens;
        let Some(sliding) = self.sliding else {
            return tokens;
        };
        let starts = sliding.resident(tokens.starts);
        let ends = starts + (tokens.ends - tokens.starts);
        NewTokens {
            starts,
            ends,
            total_length: sliding.capacity + tokens.count,
            ..tokens
        }
    }

    pub fn append(
        &self,
        past: Option<Value<'g>>,
        new: Value<'g>,
        storage: Storage<'g>,
    ) -> Result<Cached<'g>, String> {
        let places = self.places();
        let new = storage.encode(new);
        let written = match past {
            Some(past) if past.dtype() != new.dtype() => {
                return Err(format!(
                    "its cache holds {}, not {}",
                    past.dtype(),
                    new.dtype()
                ));
            }
            Some(past) => write(past, new, places),
            None => new,
        };
        let in_use = written.slice_between(LENGTH, new.graph.ints(&[0]), places.total_length);
        let present = match self.sliding {
            Some(sliding) => {
                let kept = sliding.resident(self.tokens.ends);
                let rows = sliding.capacity.count_up();
                let sources = rows
                    .less(kept)
                    .select(rows + (places.ends - kept), places.total_length);
                tokens_or_zeros(written, sources)
            }
            None => written,
        };
        Ok(Cached {
            present,
            in_use: storage.decode(in_use),
        })
    }
}

/// Each place of the cache takes a token of the past, a new one, or the zeros behind both.
fn write<'g>(past: Value<'g>, new: Value<'g>, tokens: NewTokens<'g>) -> Value<'g> {
    // A layer that shares another's cache has no new keys, and finds those of its queries there.
    let has_no_keys = tokens.key_count.is_zero();
    let inputs = inputs::WriteCache {
        past,
        new,
        starts: has_no_keys.select(tokens.ends, tokens.starts),
        total_length: tokens.total_length,
    };
    let fact = Fact::new(new.dtype(), new.with_dim(LENGTH, Dim::Unknown));
    past.graph.call(call::WriteCache {}, inputs, fact)
}

/// `sources` is `[batch, places]`. The position behind the last token gives zeros.
fn tokens_or_zeros<'g>(x: Value<'g>, sources: Value<'g>) -> Value<'g> {
    let candidates = padded(x, x.graph.ints(&[0]), x.graph.ints(&[1]), &[LENGTH], 0.0);
    let picked = gather_tuples(
        swap_heads_and_length(candidates),
        sources.unsqueeze(&[2]),
        1,
    );
    swap_heads_and_length(picked)
}
