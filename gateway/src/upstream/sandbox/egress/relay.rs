//! Carries bytes between a child and a server, and passes each side's half-close on to the other.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::net::RawConnection;

pub(super) const BUFFER: usize = 16 << 10;
/// A close looks like a half-close, so a peer that never closes in return would keep the slot.
const HALF_CLOSED_TIMEOUT: Duration = Duration::from_secs(300);
const LINGER: Duration = Duration::from_secs(2);

pub(super) type Reader = BufReader<Box<dyn AsyncRead + Send + Unpin>>;
pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// The connection to a child or to a server.
pub(super) struct Peer {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
}

impl From<RawConnection> for Peer {
    fn from(RawConnection { reader, writer }: RawConnection) -> Self {
        let reader = BufReader::with_capacity(BUFFER, reader);
        Self { reader, writer }
    }
}

impl From<TcpStream> for Peer {
    fn from(socket: TcpStream) -> Self {
        let (reader, writer) = socket.into_split();
        Self::from(RawConnection {
            reader: Box::new(reader),
            writer: Box::new(writer),
        })
    }
}

impl Peer {
    /// Sends `last`, and then reads on for a moment. Closing with input unread would reset the
    /// connection, and the peer could lose what it was sent.
    pub(super) async fn close(mut self, last: &[u8]) {
        let closing = async {
            send(&mut self.writer, last).await?;
            self.writer.shutdown().await?;
            discard(&mut self.reader).await
        };
        let _ = timeout(LINGER, closing).await;
    }
}

/// Whether one direction of a connection has ended.
#[derive(Default)]
pub(super) struct HalfClosed(CancellationToken);

impl HalfClosed {
    pub(super) async fn shut_down(&self, writer: &mut Writer) {
        self.0.cancel();
        // The other direction finds out by itself if the peer has gone.
        let _ = writer.shutdown().await;
    }

    /// Waits for `step`, but only for so long once a direction has ended.
    pub(super) async fn bound<T>(
        &self,
        step: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let expiry = async {
            self.0.cancelled().await;
            sleep(HALF_CLOSED_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            ended = step => ended,
            () = expiry => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

pub(super) async fn both_ways(child: &mut Peer, server: &mut Peer) {
    let half_closed = HalfClosed::default();
    let outward = async {
        let copied = copy(&mut child.reader, &mut server.writer, &half_closed).await;
        half_closed.shut_down(&mut server.writer).await;
        // A server that has stopped reading may still have a reply on its way.
        if copied.is_err() {
            let _ = half_closed.bound(discard(&mut child.reader)).await;
        }
        Ok(())
    };
    let inward = async {
        let copied = copy(&mut server.reader, &mut child.writer, &half_closed).await;
        half_closed.shut_down(&mut child.writer).await;
        copied
    };
    // A failure on the way in means that one side has gone, and ends both directions.
    let _ = tokio::try_join!(outward, inward);
}

/// Copies until `from` ends.
pub(super) async fn copy(
    from: &mut Reader,
    to: &mut Writer,
    half_closed: &HalfClosed,
) -> io::Result<()> {
    loop {
        let piece = half_closed.bound(from.fill_buf()).await?;
        let length = piece.len();
        if length == 0 {
            return Ok(());
        }
        send(to, piece).await?;
        from.consume(length);
    }
}

pub(super) async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

/// Reads until `from` ends, and keeps nothing.
pub(super) async fn discard(from: &mut Reader) -> io::Result<()> {
    tokio::io::copy_buf(from, &mut tokio::io::sink()).await?;
    Ok(())
}
