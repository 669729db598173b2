//! Benchmark records, the regression gate and its reports. Nothing here needs Burn, wasm or a browser.

pub mod http;
