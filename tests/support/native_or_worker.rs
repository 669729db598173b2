//! A test attribute that works natively, and in a browser's dedicated worker under `wasm-pack test`.

#[cfg(not(target_family = "wasm"))]
pub use core::prelude::v1::test;

#[cfg(target_family = "wasm")]
pub use wasm_bindgen_test::wasm_bindgen_test as test;

#[cfg(target_family = "wasm")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_dedicated_worker);
