//! Any graph that the reader accepts is lowered and optimised, or refused, without a panic.
#![no_main]

use onnx_kiln_compiler::{Options, compile_graph};
use onnx_kiln_onnx::Reader;

libfuzzer_sys::fuzz_target!(
    // libFuzzer aborts on any panic, also on those by which burn-onnx refuses a node. An uncaught one still aborts.
    init: drop(std::panic::take_hook()),
    |bytes: &[u8]| {
        if let Ok(graph) = Reader::read(bytes)
            && let Err(error) = compile_graph(&graph, &Options::default())
        {
            let message = error.to_string();
            assert!(!message.starts_with("burn-onnx failed") && !message.starts_with("The generated code"), "{message}");
        }
    }
);
