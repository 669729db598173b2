//! The HTTP side of the server.

mod access;
mod body;
mod client;
mod connections;
mod headers;
mod infer;
mod models;
mod routes;
mod signals;
mod specs;

pub use connections::serve;
pub use signals::Signals;
