//! Tensors that stay in the engine between runs. The worker knows each by the number of its slot.

use std::cell::RefCell;

use js_sys::Uint8Array;
use onnx_kiln_onnx::{Dtype, Port};
use serde::Serialize;
use wasm_bindgen::prelude::*;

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

#[derive(Serialize)]
struct StoredCache {
    position: usize,
    slot: usize,
    dims: Vec<usize>,
    axis: usize,
    past: Option<usize>,
    /// Where its rows lie among the bytes of all.
    start: usize,
    end: usize,
}

/// A decoder has dozens of caches, and each buffer that crosses to a page costs more than a token's rows. So they share one.
#[derive(Serialize)]
pub(super) struct StoredCaches {
    list: Vec<StoredCache>,
    #[serde(with = "serde_wasm_bindgen::preserve")]
    bytes: JsValue,
}

impl StoredCaches {
    pub fn of(caches: Vec<Cache>) -> Self {
        let padded = |cache: &Cache| cache.bytes().len().next_multiple_of(size_of::<f32>());
        let bytes = Uint8Array::new_with_length(caches.iter().map(padded).sum::<usize>() as u32);
        let (mut list, mut start) = (Vec::new(), 0);
        for cache in caches {
            let (end, next) = (start + cache.bytes().len(), start + padded(&cache));
            bytes
                .subarray(start as u32, end as u32)
                .copy_from(cache.bytes());
            list.push(StoredCache {
                position: cache.position,
                dims: cache.whole.value.dims().to_vec(),
                axis: cache.whole.value.growing_axis().unwrap_or(0),
                past: cache.past,
                slot: cache.whole.store(),
                start,
                end,
            });
            start = next;
        }
        Self {
            list,
            bytes: bytes.buffer().into(),
        }
    }
}
