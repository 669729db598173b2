//! The bodies of the Open Inference Protocol, and of its binary tensor extension.

mod datatype;
mod elements;
pub mod metadata;
pub mod request;
pub mod response;
#[cfg(test)]
mod tests;

/// Every model has this one version.
pub const VERSION: &str = "1";
