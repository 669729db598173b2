//! Tensors that stay in the engine between runs. The worker knows each by the number of its slot.

use std::cell::RefCell;

use onnx_kiln_onnx::{Dtype, Port};
use wasm_bindgen::prelude::*;

use super::results::Results;
use super::{JsEngine, get};
use crate::error::bail;
use crate::{Elements, Result, Session, Signature, Value};

#[derive(Clone)]
pub(super) struct Kept {
    pub value: Value,
    /// As the caller knows it. A float16 tensor is kept as float32.
    dtype: Dtype,
    /// Whether the caller has the elements too, and so needs only what a run adds to them.
    pub is_mirrored: bool,
}

thread_local! {
    static SLOTS: RefCell<Vec<Option<Kept>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn can_be_kept(port: &Port) -> bool {
    matches!(port.dtype, Dtype::F32 | Dtype::F16)
}

impl Kept {
    /// What an input names by its `slot`, if it has one.
    pub fn of_input(port: &Port, tensor: &JsValue) -> Result<Option<Self>> {
        let Some(slot) = get(tensor, "slot").as_f64() else {
            return Ok(None);
        };
        let Some(Some(kept)) = SLOTS.with_borrow(|slots| slots.get(slot as usize).cloned()) else {
            bail!(InvalidArgument, "Input '{}' names no tensor.", port.name)
        };
        Signature::check_type(port, kept.dtype.name())?;
        Ok(Some(kept))
    }

    /// Returns its slot.
    fn store(self) -> usize {
        SLOTS.with_borrow_mut(|slots| {
            let slot = slots.iter().position(Option::is_none).unwrap_or_else(|| {
                slots.push(None);
                slots.len() - 1
            });
            slots[slot] = Some(self);
            slot
        })
    }
}

#[wasm_bindgen(js_class = Engine)]
impl JsEngine {
    #[wasm_bindgen(js_name = freeSlot)]
    pub fn free_slot(&self, slot: usize) {
        SLOTS.with_borrow_mut(|slots| slots.get_mut(slot).and_then(Option::take));
    }
}

/// An input whose elements the caller has.
pub(super) struct Known<'a> {
    pub position: usize,
    pub port: &'a Port,
    pub value: Value,
}

impl Known<'_> {
    /// Returns its slot.
    pub fn store(&self) -> usize {
        let kept = Kept {
            value: self.value.clone(),
            dtype: self.port.dtype,
            is_mirrored: true,
        };
        kept.store()
    }
}

/// An output that stays in the engine.
pub(super) struct Cache {
    /// Among the model's outputs.
    position: usize,
    whole: Kept,
    /// The position of the input that it begins with.
    past: Option<usize>,
    /// What the caller lacks of it. One that stays on the GPU sends nothing.
    rows: Option<Elements>,
}

impl Cache {
    pub fn on_gpu(position: usize, output: &Value) -> Option<Self> {
        output.growing_axis()?;
        let whole = Kept {
            value: output.clone(),
            dtype: Dtype::F32,
            is_mirrored: false,
        };
        Some(Self {
            position,
            whole,
            past: None,
            rows: None,
        })
    }

    /// `None` unless the output can grow in place, or is an input that the model hands through.
    pub async fn read(
        session: &Session,
        position: usize,
        output: &Value,
        known: &[Known<'_>],
    ) -> Result<Option<Self>> {
        let port = &session.signature().outputs[position];
        if !can_be_kept(port) || !output.is_traced() {
            return Ok(None);
        }
        let mut pasts = known.iter().filter(|past| past.port.dtype == port.dtype);
        let extension = |past: &Known<'_>| Some((past.position, output.added_to(&past.value)?));
        let (past, added) = pasts.find_map(extension).unzip();
        let rows = session
            .read(position, added.as_ref().unwrap_or(output))
            .await?;
        let whole = Kept {
            value: output.clone(),
            dtype: port.dtype,
            is_mirrored: true,
        };
        Ok(Some(Self {
            position,
            whole,
            past,
            rows: Some(rows),
        }))
    }

    fn bytes(&self) -> &[u8] {
        self.rows.as_ref().map_or(&[], Elements::as_bytes)
    }
}

pub(super) fn store_caches(caches: Vec<Cache>, results: &Results) {
    if caches.is_empty() {
        return;
    }
    let bytes = caches.iter().map(|cache| cache.bytes().len()).sum();
    results.expect_rows(caches.len(), bytes);
    for cache in caches {
        let whole = &cache.whole.value;
        let (slot, axis) = (
            cache.whole.clone().store(),
            whole.growing_axis().unwrap_or(0),
        );
        results.add_cache(
            cache.position,
            whole.dims(),
            slot,
            axis,
            cache.past,
            cache.bytes(),
        );
    }
}
