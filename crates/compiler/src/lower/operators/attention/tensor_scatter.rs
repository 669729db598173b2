//! TensorScatter, which writes new tokens into a cache of a fixed size.

use onnx_kiln_plan::{Addressing, Binary, call, inputs};

use super::heads::BATCH;
use crate::lower::{Outcome, Site};

pub const INPUTS: &[&str] = &["past_cache", "update", "write_indices"];

pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let past_cache = site.input("past_cache")?;
    let update = site.input("update")?;
    let axis = site.int("axis").unwrap_or(-2);
    let is_circular = site.choice("mode", &[("linear", false), ("circular", true)])?;

    let mut places = update.size_of(axis).count_up().along(update, axis);
    if let Some(write_indices) = site.optional_input("write_indices") {
        places = places + write_indices.along(update, BATCH);
    }
    if is_circular {
        places = places.binary(Binary::Fmod, past_cache.size_of(axis).reshape(&[]));
    }
    let addressing = Addressing::Elements { axis };
    let inputs = inputs::Scatter {
        data: past_cache,
        indices: places.expand(update.shape()),
        updates: update,
    };
    Ok(vec![site.graph.call(
        call::Scatter { addressing },
        inputs,
        past_cache.like(),
    )])
}
