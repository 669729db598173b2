//! The child processes that hold the models.

mod files;
mod host;
mod model;
mod pipe;

pub use files::Files;
pub use host::Host;
pub use model::{Model, Outcome};
