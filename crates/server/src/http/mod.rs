//! Connections, from the first byte to the shutdown.

mod access;
mod body;
mod client;
mod headers;
mod infer;
mod routes;
mod specs;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use self::client::Client;
use crate::Server;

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
    let patience = crate::seconds(server.options.client_timeout);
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
    crate::log("Finishing the requests under way. Press Ctrl-C again to stop at once.");
    tokio::select! {
        () = connections.shutdown() => Ok(()),
        _ = insistence() => anyhow::bail!("Stopped with requests under way."),
    }
}

/// One Ctrl-C can arrive several times, since npx and the launcher pass it on.
async fn insistence() -> io::Result<()> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    tokio::signal::ctrl_c().await
}

/// Catches the requests to stop, from its creation on.
pub struct Signals(
    #[cfg(unix)] (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    (
        tokio::signal::windows::CtrlC,
        tokio::signal::windows::CtrlShutdown,
    ),
);

impl Signals {
    #[cfg(unix)]
    pub fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self((
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )))
    }

    #[cfg(windows)]
    pub fn new() -> io::Result<Self> {
        Ok(Self((
            tokio::signal::windows::ctrl_c()?,
            tokio::signal::windows::ctrl_shutdown()?,
        )))
    }

    pub async fn stop(&mut self) {
        let (interrupt, terminate) = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
