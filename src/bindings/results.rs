//! What takes a run's results, in js/worker/run-outputs.ts. It makes their arrays and objects there, since each step from
//! here would cross into JavaScript by itself.

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    pub type Results;

    #[wasm_bindgen(method, js_name = noteReading)]
    pub fn note_reading(this: &Results, progress: f64);

    /// `position` counts the model's outputs. `bytes` are row-major elements, or packed strings.
    #[wasm_bindgen(method, js_name = addElements)]
    pub fn add_elements(this: &Results, position: usize, dims: &[usize], bytes: &[u8]);

    #[wasm_bindgen(method, js_name = addOnGpu)]
    pub fn add_on_gpu(this: &Results, position: usize, tensor: JsValue);

    /// Comes ahead of the caches, with the bytes of all their rows.
    #[wasm_bindgen(method, js_name = expectRows)]
    pub fn expect_rows(this: &Results, caches: usize, bytes: usize);

    /// `past` is the position of the input that it begins with, and `rows` what follows that.
    #[wasm_bindgen(method, js_name = addCache)]
    pub fn add_cache(
        this: &Results,
        position: usize,
        dims: &[usize],
        slot: usize,
        axis: usize,
        past: Option<usize>,
        rows: &[u8],
    );

    #[wasm_bindgen(method, js_name = addKeptInput)]
    pub fn add_kept_input(this: &Results, position: usize, slot: usize);

    #[wasm_bindgen(method, js_name = addTiming)]
    pub fn add_timing(this: &Results, node: &str, op: &str, start_ms: f64, duration_ms: f64);

    #[wasm_bindgen(method, js_name = setTimes)]
    pub fn set_times(this: &Results, inference_ms: f64, readback_ms: f64);
}
