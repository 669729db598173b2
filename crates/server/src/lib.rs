//! Serves the models of native hosts over the Open Inference Protocol.
//!
//! No model runs in this process, so one that crashes or never ends costs a child and one request.

mod error;
mod hosts;
mod http;
mod log;
mod protocol;
mod quota;
mod scheduler;
mod server;
mod tenant;
mod units;
mod uploads;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use onnx_kiln_wire::{ServeOptions, ServedModel};
use tokio::net::TcpListener;

use server::Server;

/// Serves until it is told to stop. `program` is the host that runs the models and the uploads.
pub fn run(options: ServeOptions, models: Vec<ServedModel>, program: &Path) -> anyhow::Result<()> {
    let (addresses, token) = options.access().map_err(anyhow::Error::msg)?;
    // When the runtime is dropped, so is work whose client has left, and that ends its processes.
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signals = http::Signals::new()?;
        let listener = TcpListener::bind(&*addresses).await.with_context(|| {
            format!("Cannot listen on port {} of {}", options.port, options.host)
        })?;
        let server = tokio::select! {
            server = Server::start(options, models, program) => Arc::new(server?),
            () = signals.stop() => return Ok(()),
        };
        let address = listener.local_addr()?;
        writeln!(std::io::stdout(), "Listening on http://{address}")?;
        http::serve(listener, server, token, signals).await
    })
}
