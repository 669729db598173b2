//! What js/worker/threads.ts calls to put threads into the kernels' pool.

use onnx_kiln_kernels::parallel;
use wasm_bindgen::prelude::*;

/// Called on a new thread. It leaves only by a trap.
#[wasm_bindgen(js_name = runPoolThread)]
pub fn run_pool_thread() {
    parallel::serve();
}

/// Called on the engine's thread, which counts as one, once the others are up.
#[wasm_bindgen(js_name = useThreads)]
pub fn use_threads(count: usize) {
    parallel::set_threads(count);
}

/// Called on a thread that has panicked or trapped. The engine's thread then panics with the message.
#[wasm_bindgen(js_name = abandonTask)]
pub fn abandon_task(message: String) {
    parallel::abandon(message);
}
