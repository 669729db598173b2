use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::{Error, ErrorKind, Pending};

/// `callback` is an async function, which rejects to stop the work. Its owner knows the reason.
pub(super) fn pause_with(callback: &Function) -> Pending<'static> {
    let called = callback.call0(&JsValue::NULL);
    Box::pin(async move {
        let stopped = |_| Error::new(ErrorKind::Aborted, "The work was stopped.");
        let promise: Promise = called.map_err(stopped)?.unchecked_into();
        JsFuture::from(promise).await.map(drop).map_err(stopped)
    })
}
