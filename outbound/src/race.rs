//! Connects to whichever of a host's addresses answers first (RFC 8305).

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::TcpStream;

/// The Connection Attempt Delay of §5.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// The first connection to be made, with `TCP_NODELAY`, and its address. `addresses` are in order
/// of preference. An attempt goes on while later ones start, and the caller sets the timeout.
pub async fn race(
    addresses: impl IntoIterator<Item = SocketAddr>,
) -> io::Result<(TcpStream, SocketAddr)> {
    let mut waiting = interleave(addresses).into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        attempts.extend(waiting.next().map(attempt));
        let ended = match waiting.len() {
            0 => Ok(attempts.next().await),
            _ => tokio::time::timeout(ATTEMPT_DELAY, attempts.next()).await,
        };
        match ended {
            Ok(Some(Ok(connected))) => return Ok(connected),
            // A refusal says more than another family's "network is unreachable".
            Ok(Some(Err(_))) if failure.kind() == io::ErrorKind::ConnectionRefused => {}
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_time_for_the_next) => {}
        }
    }
}

async fn attempt(address: SocketAddr) -> io::Result<(TcpStream, SocketAddr)> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok((stream, address))
}

/// The two families take turns, starting with that of the first address (§4).
fn interleave(addresses: impl IntoIterator<Item = SocketAddr>) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let mut first_is_ipv6 = None;
    let mut turns = Vec::from_iter(addresses.into_iter().map(|address| {
        let is_ipv6 = address.is_ipv6();
        let family = usize::from(*first_is_ipv6.get_or_insert(is_ipv6) != is_ipv6);
        seen[family] += 1;
        (seen[family], family, address)
    }));
    turns.sort_unstable();
    turns.into_iter().map(|(.., address)| address).collect()
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    /// Refuses connections until it listens.
    fn bound() -> (TcpSocket, SocketAddr) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        (socket, address)
    }

    /// A listener whose queue is full, so that it drops each SYN.
    async fn silent() -> ((TcpListener, TcpStream), SocketAddr) {
        let (socket, address) = bound();
        let listener = socket.listen(0).unwrap();
        let queued = TcpStream::connect(address).await.unwrap();
        ((listener, queued), address)
    }

    #[test]
    fn the_families_take_turns_and_each_keeps_its_order() {
        let [a, b, c, x, y] = [
            "[::3]:1",
            "[::2]:1",
            "[::1]:1",
            "127.0.0.2:1",
            "127.0.0.1:1",
        ]
        .map(|address| address.parse().unwrap());
        assert_eq!(interleave([a, b, c, x, y]), [a, x, b, y, c]);
        assert_eq!(interleave([x, y, a, b, c]), [x, a, y, b, c]);
    }

    #[tokio::test]
    async fn addresses_that_drop_packets_or_refuse_are_passed_over() {
        let ((_full, dropping), (_closed, refusing)) = (silent().await, bound());
        let (socket, working) = bound();
        let _listener = socket.listen(8).unwrap();
        let (_, winner) = race([dropping, refusing, working]).await.unwrap();
        assert_eq!(winner, working);
    }

    #[tokio::test]
    async fn a_slow_address_still_wins_after_the_later_ones_have_failed() {
        let (((listener, _queued), slow), (_closed, refusing)) = (silent().await, bound());
        let mut racing = std::pin::pin!(race([slow, refusing]));
        let early = tokio::time::timeout(2 * ATTEMPT_DELAY, &mut racing).await;
        assert!(early.is_err());
        let _makes_room = listener.accept().await.unwrap();
        assert_eq!(racing.await.unwrap().1, slow);
    }

    #[tokio::test]
    async fn the_race_fails_when_every_address_has() {
        let (_closed, refusing) = bound();
        let error = race([refusing, refusing]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
        assert!(race([]).await.is_err());
    }
}
