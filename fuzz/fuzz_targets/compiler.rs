//! Any graph that the reader accepts is planned or refused, without a panic.
#![no_main]

use onnx_kiln_compiler::{Options, compile_graph};
use onnx_kiln_onnx::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(graph) = Reader::read(bytes) {
        let _ = compile_graph(&graph, &Options::default());
    }
});
