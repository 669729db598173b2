//! The requests to stop.

use std::io;
use std::time::Duration;

/// Resolves at a second Ctrl-C. One Ctrl-C can arrive several times, since npx and the launcher pass it on.
pub async fn insistence() -> io::Result<()> {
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
