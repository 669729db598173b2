//! What `verify` and `bench` share: a model, a package that holds it, inputs, and places to run them in.

pub mod browser;
pub mod choice;
pub mod compare;
mod driver;
pub mod engine;
pub mod inputs;
pub mod lab;
mod native;
mod nudge;
mod remote;
pub mod search;
pub mod spread;
pub mod subject;
pub mod tensor;
