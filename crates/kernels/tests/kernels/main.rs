//! Holds each kernel to a naive reference, on seeded and awkward sizes. Runs natively and in a browser's worker.

mod convolutions;
mod exact;
mod fourier;
mod indexing;
mod memory;
mod movement;
mod prefixes;
mod products;
mod programs;
mod rare_functions;
mod rows;
mod selection;
mod support;

#[cfg(target_family = "wasm")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_dedicated_worker);
