//! Reads the head of an HTTP/1 message, and picks the headers that a proxy passes on.

use std::io::{self, ErrorKind};

use httparse::Header;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub(super) const LONGEST_HEAD: usize = 32 << 10;
pub(super) const MOST_HEADERS: usize = 128;

/// RFC 9110, section 7.6.1.
const HOP_BY_HOP: [&str; 5] = ["connection", "keep-alive", "te", "trailer", "upgrade"];
/// The headers that say where a body ends.
pub(super) const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

/// Reads through the first empty line, and no further. A head that is too long is `InvalidData`.
pub(super) async fn read_head(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    loop {
        let start = head.len();
        read_line(from, &mut head, LONGEST_HEAD - start).await?;
        if matches!(&head[start..], b"\r\n" | b"\n") {
            return Ok(head);
        }
    }
}

/// Appends one line with its end. A line of more than `most` bytes is `InvalidData`.
pub(super) async fn read_line(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut Vec<u8>,
    most: usize,
) -> io::Result<()> {
    match from.take(most as u64).read_until(b'\n', to).await? {
        1.. if to.ends_with(b"\n") => Ok(()),
        read if read == most => Err(ErrorKind::InvalidData.into()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

pub(super) fn is_among(header: &Header<'_>, names: &[&str]) -> bool {
    (names.iter()).any(|name| header.name.eq_ignore_ascii_case(name))
}

pub(super) fn values<'a>(headers: &[Header<'a>], name: &str) -> Vec<&'a [u8]> {
    let named = headers.iter().filter(|header| is_among(header, &[name]));
    named.map(|header| header.value).collect()
}

/// The lines of the headers that `wanted` picks, less those that concern only one connection.
pub(super) fn end_to_end(headers: &[Header<'_>], wanted: impl Fn(&Header<'_>) -> bool) -> Vec<u8> {
    let options = values(headers, "connection").join(&b',');
    let options = String::from_utf8_lossy(&options);
    let options = Vec::from_iter(options.split(',').map(str::trim).take(MOST_HEADERS));
    let is_hop_by_hop = |header: &Header<'_>| {
        is_among(header, &HOP_BY_HOP)
            || (header.name.get(..6)).is_some_and(|start| start.eq_ignore_ascii_case("proxy-"))
            || (is_among(header, &options) && !is_among(header, &FRAMING))
    };
    let kept = (headers.iter()).filter(|header| wanted(header) && !is_hop_by_hop(header));
    let lines = kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"]);
    Vec::from_iter(lines).concat()
}
