//! MultiHeadAttention's cache of a fixed size, of which only the start is in use.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Addressing, call, inputs};

use super::heads::{BATCH, Cached, LENGTH, per_batch};
use crate::ir::{Value, within};
use crate::lower::Site;

pub struct SharedBuffer<'g> {
    pub past_length: Value<'g>,
    /// `[batch / beams, beams, capacity]`: the beam whose cache holds each token of a beam's past.
    cache_indirection: Option<Value<'g>>,
}

impl<'g> SharedBuffer<'g> {
    /// `None` where the cache grows with each run.
    pub fn of(site: &Site<'_, 'g>, past_key: Option<Value<'g>>, key: Value<'g>) -> Option<Self> {
        let past_length = site.optional_input("past_sequence_length");
        let cache_indirection = site.optional_input("cache_indirection");
        let (past_key, past_length) = past_key.zip(past_length)?;
        let past_length = past_length.cast(Dtype::I64).reshape(&[1]);
        let room = past_key.size_of(LENGTH) - key.size_of(LENGTH);
        Some(Self {
            past_length: within("past_sequence_length", past_length, 0.0, room),
            cache_indirection,
        })
    }

    pub fn append(&self, past: Value<'g>, new: Value<'g>) -> Cached<'g> {
        let graph = past.graph;
        let count = new.size_of(LENGTH);
        let past_length = self.past_length;
        let places = (count.count_up() + past_length).unsqueeze(&[1]);
        let inputs = inputs::Scatter {
            data: past,
            indices: places.expand(new.shape()),
            updates: new,
        };
        let addressing = Addressing::Elements { axis: LENGTH };
        let present = graph.call(call::Scatter { addressing }, inputs, past.like());

        let own_past = past.slice_between(LENGTH, graph.ints(&[0]), past_length);
        let in_use = Value::concat(&[self.follow_beams(own_past, count), new], LENGTH);
        Cached { present, in_use }
    }

    /// Takes each token of the past from the beam that holds it.
    fn follow_beams(&self, past: Value<'g>, count: Value<'g>) -> Value<'g> {
        let Some(cache_indirection) = self.cache_indirection else {
            return past;
        };
        let beams = cache_indirection.size_of(1);
        let rows = per_batch(past.size_of(BATCH).count_up());
        let stated_beams = cache_indirection
            .cast(Dtype::I64)
            .flatten(2)
            .slice_between(1, past.graph.ints(&[0]), self.past_length)
            .unsqueeze(&[1, 3]);
        // ONNX Runtime follows beams only in a step of one token.
        let is_followed = count.equal(1.0).min(beams.greater(1.0));
        let stated_beams = within(
            "a beam in cache_indirection",
            is_followed.select(stated_beams, 0.0),
            0.0,
            beams - 1.0,
        );
        let sources = is_followed.select(rows / beams * beams + stated_beams, rows);
        past.gather_elements(sources.expand(past.shape()), BATCH)
    }
}
