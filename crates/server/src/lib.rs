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
use onnx_kiln_wire::{Serve, ServeOptions};
use tokio::net::TcpListener;

use server::Server;

/// Serves until it is told to stop. `host` is the program that holds the served models.
pub fn run(serve: Serve, host: &Path) -> anyhow::Result<()> {
    let (addresses, token) = serve.options.access().map_err(anyhow::Error::msg)?;
    // When the runtime is dropped, so is work whose client has left, and that ends its processes and removes its files.
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signals = http::Signals::new()?;
        let ServeOptions {
            host: address,
            port,
            ..
        } = &serve.options;
        let listener = TcpListener::bind(&*addresses).await;
        let listener =
            listener.with_context(|| format!("Cannot listen on port {port} of {address}"))?;
        let server = tokio::select! {
            server = Server::start(serve, host) => Arc::new(server?),
            () = signals.stop() => return Ok(()),
        };
        writeln!(
            std::io::stdout(),
            "Listening on http://{}",
            listener.local_addr()?
        )?;
        http::serve(listener, server, token, signals).await
    })
}
