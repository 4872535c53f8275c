//! Newline-delimited streams, as the stdio transport has them, read within a bound.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use toolward_protocol::Gathered;

/// How much of each end of an overlong line is kept.
const END: usize = 1024;
/// How much of an overlong line is skipped in search of its end.
const MAX_SKIPPED: usize = 32 << 20;

pub(crate) enum Line {
    Whole(Vec<u8>),
    /// The line's middle was thrown away unread.
    TooLong {
        head: String,
        tail: String,
    },
    /// No end was found, so what follows can't be taken for frames.
    Endless,
}

impl Line {
    /// The next line without its end, or `None` when the stream is over.
    pub(crate) async fn read(
        reader: &mut (impl AsyncBufRead + Unpin),
        limit: usize,
    ) -> io::Result<Option<Self>> {
        let with_line_end = u64::try_from(limit).unwrap_or(u64::MAX).saturating_add(2);
        let mut line = through_line_end(reader.take(with_line_end)).await?;
        if line.is_empty() {
            return Ok(None);
        }
        let length = line.trim_ascii_end().len();
        if length <= limit {
            line.truncate(length);
            return Ok(Some(Self::Whole(line)));
        }
        let head = String::from_utf8_lossy(line.get(..END).unwrap_or(&line)).into_owned();
        let (length, mut dropped) = (line.len(), 0);
        while dropped < length + MAX_SKIPPED {
            dropped += line.drain(..line.len().saturating_sub(END)).len();
            if line.ends_with(b"\n")
                || reader.take(64 << 10).read_until(b'\n', &mut line).await? == 0
            {
                return Ok(Some(Self::TooLong {
                    head,
                    tail: String::from_utf8_lossy(&line).into_owned(),
                }));
            }
        }
        Ok(Some(Self::Endless))
    }
}

async fn through_line_end(mut reader: impl AsyncBufRead + Unpin) -> io::Result<Vec<u8>> {
    let mut line = Gathered::default();
    loop {
        let arrived = reader.fill_buf().await?;
        let end = memchr::memchr(b'\n', arrived);
        let taken = end.map_or(arrived.len(), |end| end + 1);
        line.push(&arrived[..taken]);
        reader.consume(taken);
        if end.is_some() || taken == 0 {
            return Ok(line.join());
        }
    }
}
