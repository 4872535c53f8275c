//! How a line is tied to the one before it.
//!
//! A line ends `,"hash":"…"}`. The hash is HMAC-SHA-256 over the previous line's hash and the
//! bytes of this line up to that comma, so checking it needs no canonical form of JSON.

use std::io::{self, Write};

use jiff::Timestamp;
use ring::hmac;
use serde::Deserialize;

use super::record::Members;
use crate::store::Keyring;

const VERSION: u32 = 1;
const HASH_OPENS: &[u8] = br#","hash":""#;
const HASH_CLOSES: &[u8] = br#""}"#;

/// A hash, as the hex digits that are written.
pub(super) type Hash = [u8; 64];

pub(super) struct Key(hmac::Key);

/// The last record of a chain.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) seq: u64,
    pub(super) hash: Hash,
}

impl Head {
    pub(super) const START: Self = Self {
        seq: 0,
        hash: [b'0'; 64],
    };
}

impl Key {
    pub(super) fn new(keyring: &Keyring) -> Self {
        Self(hmac::Key::new(
            hmac::HMAC_SHA256,
            &keyring.derive("audit chain"),
        ))
    }

    /// The line that follows `head`. One that opens a file repeats the previous hash, so that the
    /// file can be checked once those before it are gone.
    pub(super) fn line(
        &self,
        head: Head,
        time: Timestamp,
        members: &Members,
        opens_file: bool,
    ) -> io::Result<(Vec<u8>, Head)> {
        let seq = head.seq.saturating_add(1);
        let mut line = Vec::with_capacity(members.text().len() + 256);
        write!(
            line,
            r#"{{"v":{VERSION},"seq":{seq},"timestamp":"{time:.3}","#
        )?;
        line.extend_from_slice(members.text());
        if opens_file {
            write!(line, r#","previousHash":"{}""#, head.hash.escape_ascii())?;
        }
        let hash = self.hash(&head.hash, &line);
        for part in [HASH_OPENS, &hash, HASH_CLOSES, b"\n"] {
            line.extend_from_slice(part);
        }
        Ok((line, Head { seq, hash }))
    }

    pub(super) fn follows(&self, link: &Link, previous: &Hash) -> bool {
        self.hash(previous, link.covered) == link.head.hash
    }

    /// Whether the line would follow `head` if it bore the next number.
    pub(super) fn follows_as_next(&self, link: &Link, head: Head) -> bool {
        let member = |seq: u64| format!(r#""seq":{seq},"#);
        let next = member(head.seq.saturating_add(1));
        let covered =
            String::from_utf8_lossy(link.covered).replacen(&member(link.head.seq), &next, 1);
        self.hash(&head.hash, covered.as_bytes()) == link.head.hash
    }

    fn hash(&self, previous: &Hash, covered: &[u8]) -> Hash {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(previous);
        context.update(covered);
        let mut digits = [0; 64];
        // Cannot fail: 32 bytes make 64 digits.
        let _ = hex::encode_to_slice(context.sign(), &mut digits);
        digits
    }
}

/// What a line claims of its place in the chain.
pub(super) struct Link<'a> {
    pub(super) head: Head,
    pub(super) previous: Option<Hash>,
    pub(super) event: Option<&'a str>,
    pub(super) kept_from: Option<u64>,
    covered: &'a [u8],
}

impl<'a> Link<'a> {
    /// `None` if the line is no record; an error if it is one of a newer format.
    pub(super) fn parse(line: &'a [u8]) -> io::Result<Option<Self>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            v: u32,
            seq: u64,
            previous_hash: Option<&'a str>,
            event: Option<&'a str>,
            kept_from: Option<u64>,
        }

        let Ok(fields) = serde_json::from_slice::<Fields>(line) else {
            return Ok(None);
        };
        check_version(fields.v)?;
        Ok(split_hash(line).map(|(covered, hash)| Self {
            head: Head {
                seq: fields.seq,
                hash,
            },
            previous: fields
                .previous_hash
                .and_then(|hash| hash.as_bytes().try_into().ok()),
            event: fields.event,
            kept_from: fields.kept_from,
            covered,
        }))
    }
}

fn split_hash(line: &[u8]) -> Option<(&[u8], Hash)> {
    let (rest, hash) = line.strip_suffix(HASH_CLOSES)?.split_last_chunk()?;
    Some((rest.strip_suffix(HASH_OPENS)?, *hash))
}

pub(super) fn check_version(version: u32) -> io::Result<()> {
    if version > VERSION {
        let message =
            format!("a newer Toolward wrote it (format {version}; this one reads {VERSION})");
        return Err(io::Error::other(message));
    }
    Ok(())
}
