//! Tells a client that has left from one that has only finished sending.
//!
//! Both close their side of the connection. The difference shows when something is sent to them: one that has left
//! answers with a reset. So the first byte of the response, which is always the same, is sent ahead.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncWrite, Interest};
use tokio::net::tcp::OwnedWriteHalf;

const FIRST_BYTE: &[u8] = b"H";
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Output {
    BetweenResponses,
    FirstByteSent,
    InResponse,
}

/// The sending side of a connection, which closes with its last clone.
#[derive(Clone)]
pub struct Client {
    socket: Arc<OwnedWriteHalf>,
    output: Arc<Mutex<Output>>,
}

impl Client {
    pub fn new(socket: OwnedWriteHalf) -> Self {
        Self {
            socket: Arc::new(socket),
            output: Arc::new(Mutex::new(Output::BetweenResponses)),
        }
    }

    /// Resolves when the client has left. Await it only while a request has yet to be answered.
    pub async fn departure(&self) {
        loop {
            // The socket is nearly always ready for something, so readiness alone cannot be awaited.
            tokio::time::sleep(WATCH_INTERVAL).await;
            let Ok(state) = self
                .socket
                .ready(Interest::READABLE | Interest::WRITABLE)
                .await
            else {
                return;
            };
            if state.is_write_closed() || state.is_read_closed() && self.send_first_byte().is_err()
            {
                return;
            }
        }
    }

    fn send_first_byte(&self) -> io::Result<()> {
        let mut output = self.output.lock().unwrap();
        if *output == Output::BetweenResponses {
            match self.socket.try_write(FIRST_BYTE) {
                Ok(_) => *output = Output::FirstByteSent,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if std::mem::replace(&mut *self.output.lock().unwrap(), Output::InResponse)
            == Output::FirstByteSent
        {
            return Poll::Ready(Ok(FIRST_BYTE.len()));
        }
        loop {
            ready!((*self.socket).as_ref().poll_write_ready(cx))?;
            match self.socket.try_write_vectored(parts) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all that it has.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut output = self.output.lock().unwrap();
        if *output == Output::InResponse {
            *output = Output::BetweenResponses;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
