//! Decompresses the replies of servers that compress although they were asked not to.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

/// Deflate expands at most 1,032 times, so a step yields about a mebibyte at worst, and the
/// reader's bound is checked before the next.
const STEP: usize = 1024;

pub(super) enum Inflater {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Inflater {
    pub(super) fn of(headers: &HeaderMap) -> Result<Option<Self>, String> {
        let Some(encoding) = headers.get(CONTENT_ENCODING) else {
            return Ok(None);
        };
        match encoding.as_bytes().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => Ok(None),
            b"gzip" | b"x-gzip" => Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new())))),
            b"deflate" => Ok(Some(Self::Deflate(ZlibDecoder::new(Vec::new())))),
            _ => Err(format!(
                "the reply is encoded as {encoding:?}, which was not offered"
            )),
        }
    }

    /// Takes a little from the front of `input`, and returns it decompressed.
    pub(super) fn step(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        let piece = input.split_to(input.len().min(STEP));
        let output = match self {
            Self::Gzip(decoder) => feed(decoder, &piece)?.get_mut(),
            Self::Deflate(decoder) => feed(decoder, &piece)?.get_mut(),
        };
        Ok(std::mem::take(output).into())
    }
}

fn feed<'a, D: Write>(decoder: &'a mut D, piece: &[u8]) -> io::Result<&'a mut D> {
    decoder.write_all(piece)?;
    decoder.flush()?;
    Ok(decoder)
}
