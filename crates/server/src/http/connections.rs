//! Connections, from the first byte to the shutdown.

use std::io;
use std::sync::Arc;

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use super::client::Client;
use super::routes;
use super::signals::{Signals, insistence};
use crate::log::log;
use crate::server::Server;
use crate::units::seconds;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// `axum::serve` sets no time limits, so this drives hyper itself.
pub async fn serve(
    mut listener: TcpListener,
    server: Arc<Server>,
    token: Option<String>,
    mut signals: Signals,
) -> anyhow::Result<()> {
    let patience = seconds(server.options.client_timeout);
    let service = TowerToHyperService::new(routes::router(server, token));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_header_size(MAX_HEADER_BYTES);
    // Otherwise hyper may copy a response, and the copy would count against no tenant.
    http.writev(true);
    // `Client` tells whether one that has closed its side still waits.
    http.half_close(true);

    let (connections, room) = (
        GracefulShutdown::new(),
        Arc::new(Semaphore::new(MAX_CONNECTIONS)),
    );
    loop {
        let (seat, (stream, _)) = tokio::select! {
            next = async { (room.clone().acquire_owned().await, Listener::accept(&mut listener).await) } => next,
            () = signals.stop() => break,
        };
        let _ = stream.set_nodelay(true);
        let (requests, responses) = stream.into_split();
        let (client, routes) = (Client::new(responses), service.clone());
        let mut stream = TimeoutWriter::new(tokio::io::join(requests, client.clone()));
        stream.set_timeout(Some(patience));
        let while_wanted = service_fn(move |request| {
            let (client, answer) = (client.clone(), routes.call(request));
            async move {
                tokio::select! {
                    Ok(response) = answer => Ok(response),
                    () = client.departure() => Err(io::Error::from(io::ErrorKind::ConnectionAborted)),
                }
            }
        });
        let connection =
            connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), while_wanted));
        tokio::spawn(async move {
            let _ = connection.await;
            drop(seat);
        });
    }
    // Every balancer takes a refused connection as the sign to try another replica.
    drop(listener);
    log("Finishing the requests under way. Press Ctrl-C again to stop at once.");
    tokio::select! {
        () = connections.shutdown() => Ok(()),
        _ = insistence() => anyhow::bail!("Stopped with requests under way."),
    }
}
