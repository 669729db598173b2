//! Stands in for `gpu.rs` in the CPU engines, where no tensor is in a `GPUBuffer`.

use std::future::{Ready, ready};

use onnx_kiln_onnx::Port;
use wasm_bindgen::JsValue;

use crate::backend::Engine;
use crate::{Result, Session, Value};

pub(super) struct Buffers;

impl Buffers {
    pub fn new(_: &Session) -> Result<Self> {
        Ok(Self)
    }

    pub fn import(&mut self, _: &Engine, _: &Port, _: &JsValue) -> Result<Option<Value>> {
        Ok(None)
    }

    pub fn check_inputs(&mut self) -> Ready<Result<()>> {
        ready(Ok(()))
    }

    pub fn export(&mut self, _: &Session, _: &Port, _: &Value) -> Result<Option<JsValue>> {
        Ok(None)
    }

    pub fn hand_over(self, _: &Engine) -> Ready<Result<()>> {
        ready(Ok(()))
    }
}
