//! Benchmark records, the regression gate and its reports. Nothing here needs Burn, wasm or a browser.

mod baseline;
mod chart;
pub mod gate;
pub mod http;
pub mod job;
pub mod metric;
pub mod record;
pub mod report;
mod rules;
mod store;
mod summary;
pub mod table;
mod verdict;
