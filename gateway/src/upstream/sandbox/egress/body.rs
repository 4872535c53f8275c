//! Passes on exactly one request's body. The gateway writes the framing itself, so the next hop can't
//! read any of the child's bytes as a second request, which nothing would have checked.

use std::io;

use httparse::Header;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite};

use super::head::{read_head, read_line, values};
use super::relay::send;

const LONGEST_CHUNK_LINE: usize = 1 << 10;

#[derive(Clone, Copy)]
pub(super) enum Framing {
    NoBody,
    Length(u64),
    Chunked,
}

pub(super) enum BodyError {
    /// The child's body is malformed or cut short.
    Child,
    /// The server has stopped reading, perhaps because it has answered already.
    Server,
}

impl Framing {
    /// `None` if two parsers could disagree on where the body ends (RFC 9112, section 6.3).
    pub(super) fn of(headers: &[Header<'_>], minor_version: u8) -> Option<Self> {
        let lengths = values(headers, "content-length");
        match (&lengths[..], &values(headers, "transfer-encoding")[..]) {
            ([], []) => Some(Self::NoBody),
            ([length], []) => number(length, 10).map(Self::Length),
            ([], [coding]) if minor_version == 1 && coding.eq_ignore_ascii_case(b"chunked") => {
                Some(Self::Chunked)
            }
            _ => None,
        }
    }

    pub(super) fn header(self) -> String {
        match self {
            Self::NoBody => String::new(),
            Self::Length(length) => format!("Content-Length: {length}\r\n"),
            Self::Chunked => "Transfer-Encoding: chunked\r\n".to_owned(),
        }
    }

    pub(super) async fn pass_on(
        self,
        child: &mut (impl AsyncBufRead + Unpin),
        server: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), BodyError> {
        match self {
            Self::NoBody => Ok(()),
            Self::Length(length) => pass_bytes(child, server, length, Pieces::Bare).await,
            Self::Chunked => pass_chunks(child, server).await,
        }
    }
}

/// How each piece that was read is written.
enum Pieces {
    Bare,
    /// As a chunk of its own, so that no size which the child chose can overflow in the next hop.
    Chunks,
}

/// Chunk extensions and trailers are dropped.
async fn pass_chunks(
    child: &mut (impl AsyncBufRead + Unpin),
    server: &mut (impl AsyncWrite + Unpin),
) -> Result<(), BodyError> {
    loop {
        let line = chunk_line(child).await?;
        let size = line.split(|byte| *byte == b';').next().unwrap_or_default();
        let size = number(size, 16).ok_or(BodyError::Child)?;
        if size == 0 {
            read_head(child).await.map_err(by_child)?;
            return send(server, b"0\r\n\r\n").await.map_err(by_server);
        }
        pass_bytes(child, server, size, Pieces::Chunks).await?;
        if !chunk_line(child).await?.is_empty() {
            return Err(BodyError::Child);
        }
    }
}

async fn chunk_line(child: &mut (impl AsyncBufRead + Unpin)) -> Result<Vec<u8>, BodyError> {
    let mut line = Vec::new();
    (read_line(child, &mut line, LONGEST_CHUNK_LINE).await).map_err(by_child)?;
    Ok(line.strip_suffix(b"\r\n").ok_or(BodyError::Child)?.to_vec())
}

async fn pass_bytes(
    child: &mut (impl AsyncBufRead + Unpin),
    server: &mut (impl AsyncWrite + Unpin),
    mut left: u64,
    pieces: Pieces,
) -> Result<(), BodyError> {
    while left > 0 {
        let read = child.fill_buf().await.map_err(by_child)?;
        let length = left.min(read.len() as u64) as usize;
        let sent = match (&read[..length], &pieces) {
            ([], _) => return Err(BodyError::Child),
            (piece, Pieces::Bare) => send(server, piece).await,
            (piece, Pieces::Chunks) => {
                let chunk = [format!("{length:x}\r\n").as_bytes(), piece, b"\r\n"].concat();
                send(server, &chunk).await
            }
        };
        sent.map_err(by_server)?;
        child.consume(length);
        left -= length as u64;
    }
    Ok(())
}

/// Digits alone, and no more than a signed 64-bit number holds.
fn number(text: &[u8], radix: u32) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii_end()).ok()?;
    let number = i64::from_str_radix(text, radix).ok()?;
    (!text.starts_with(['+', '-'])).then_some(number.cast_unsigned())
}

fn by_child(_: io::Error) -> BodyError {
    BodyError::Child
}

fn by_server(_: io::Error) -> BodyError {
    BodyError::Server
}
