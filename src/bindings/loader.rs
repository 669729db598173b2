#[cfg(feature = "any")]
mod check;

use std::rc::Rc;

use js_sys::{Array, Function, Object, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::get;
use super::pause::pause_with;
use super::session::JsSession;
use crate::error::bail;
use crate::{LoadOptions, Loader, Result};

/// A chunk may be a whole model. It crosses in pieces of this size, since wasm memory never shrinks.
const PIECE_BYTES: u32 = 1 << 18;

#[wasm_bindgen(js_name = Loader)]
pub struct JsLoader {
    loader: Loader,
    piece: Vec<u8>,
}

impl JsLoader {
    pub(super) fn new(loader: Loader) -> Self {
        Self {
            loader,
            piece: vec![0; PIECE_BYTES as usize],
        }
    }
}

fn load_options(options: &JsValue) -> Result<LoadOptions> {
    let overrides = get(options, "freeDimensionOverrides");
    let entries = overrides.dyn_ref().map(Object::entries).unwrap_or_default();
    let dim = |entry: JsValue| {
        let entry: Array = entry.unchecked_into();
        let name = entry.get(0).as_string().unwrap_or_default();
        match entry
            .get(1)
            .as_f64()
            .filter(|size| *size >= 0.0 && size.fract() == 0.0)
        {
            Some(size) => Ok((name, size as u64)),
            None => bail!(
                InvalidArgument,
                "freeDimensionOverrides must give '{name}' a whole number."
            ),
        }
    };
    let capture = get(options, "enableGraphCapture").is_truthy();
    Ok(LoadOptions {
        dims: entries.iter().map(dim).collect::<Result<_>>()?,
        capture,
    })
}

#[wasm_bindgen(js_class = Loader)]
impl JsLoader {
    pub fn push(&mut self, chunk: &Uint8Array) -> Result<()> {
        for start in (0..chunk.length()).step_by(PIECE_BYTES as usize) {
            let source = chunk.subarray(start, start.saturating_add(PIECE_BYTES));
            let piece = &mut self.piece[..source.length() as usize];
            source.copy_to(piece);
            self.loader.push(piece)?;
        }
        Ok(())
    }

    #[wasm_bindgen(js_name = endFile)]
    pub fn end_file(&mut self) -> Result<Option<String>> {
        Ok(self.loader.end_file()?.map(String::from))
    }

    #[wasm_bindgen(js_name = beginFile)]
    pub fn begin_file(&mut self, url: &str) -> Result<()> {
        self.loader.begin_file(url)
    }

    #[wasm_bindgen(js_name = isSureToBeCompiled)]
    pub fn is_sure_to_be_compiled(&self) -> bool {
        self.loader.is_sure_to_be_compiled()
    }

    #[wasm_bindgen(js_name = contentHash)]
    pub fn content_hash(&self) -> u64 {
        self.loader.content_hash()
    }

    pub fn finish(self, options: JsValue, pause: Function) -> Promise {
        future_to_promise(async move {
            let session = self
                .loader
                .finish(load_options(&options)?, &|| pause_with(&pause))
                .await?;
            Ok(JsSession(Rc::new(session)).into())
        })
    }
}
