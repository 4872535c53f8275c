//! The strict reading of JSON text: RFC 8259, less whatever two parsers could read differently.

use std::borrow::Cow;

use super::json::Json;
use super::outline::{Mark, Marker};
use super::strings;

/// Why some bytes are not an acceptable frame.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the body is not valid UTF-8")]
    NotUtf8,
    #[error("the body is not valid JSON, at byte {0}")]
    Syntax(usize),
    #[error("the escape at byte {0} is half of a surrogate pair")]
    LoneSurrogate(usize),
    #[error("values are nested deeper than {0} (bounds.depth)")]
    TooDeep(usize),
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
    #[error("the key {key:?} differs from {field:?} only in case")]
    Lookalike { key: String, field: String },
    #[error("{0}")]
    Shape(&'static str),
}

#[derive(Debug, Clone, Copy)]
pub struct Strictness {
    depth: usize,
    is_upstream: bool,
}

impl Strictness {
    pub fn for_clients(depth: usize) -> Self {
        Self {
            depth,
            is_upstream: false,
        }
    }

    /// A JavaScript server that cuts a string short leaves half a surrogate pair in it. Half a pair
    /// can't change the meaning of a frame unless it is in a key.
    pub fn for_upstreams(depth: usize) -> Self {
        Self {
            depth,
            is_upstream: true,
        }
    }

    /// For the entries of a list, which stand under `levels` others. Only an upstream sends lists.
    pub(super) fn for_entries(self, levels: usize) -> Option<Self> {
        (self.is_upstream).then(|| Self::for_upstreams(self.depth.saturating_sub(levels)))
    }
}

/// Checks that `text` is exactly one JSON value, and gives its outline. Iterative, so depth costs
/// no stack.
pub(super) fn check(text: &str, strictness: Strictness) -> Result<Vec<Mark>, Flaw> {
    let mut scanner = Scanner {
        text,
        at: 0,
        strictness,
        open: Vec::with_capacity(8),
        keys: Vec::with_capacity(16),
        marker: Marker::new(),
    };
    loop {
        if scanner.value()? && !scanner.more()? {
            return Ok(scanner.marker.finish());
        }
    }
}

enum Open {
    Array,
    Object { first_key: usize },
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    strictness: Strictness,
    open: Vec<Open>,
    /// The decoded keys of every open object, outermost first.
    keys: Vec<Cow<'a, str>>,
    marker: Marker,
}

impl Scanner<'_> {
    /// Reads a whole value (true), or the start of one that has contents (false).
    fn value(&mut self) -> Result<bool, Flaw> {
        self.skip_space();
        match self.peek() {
            Some(b'{' | b'[') => return self.enter(),
            Some(b'"') => self.string(self.strictness.is_upstream)?,
            Some(b't') => self.word("true")?,
            Some(b'f') => self.word("false")?,
            Some(b'n') => self.word("null")?,
            _ => self.number()?,
        }
        Ok(true)
    }

    fn enter(&mut self) -> Result<bool, Flaw> {
        if self.open.len() >= self.strictness.depth {
            return Err(Flaw::TooDeep(self.strictness.depth));
        }
        let (is_object, start) = (self.peek() == Some(b'{'), self.at);
        self.at += 1;
        self.skip_space();
        if self.eat(if is_object { b'}' } else { b']' }) {
            return Ok(true);
        }
        if is_object {
            self.open.push(Open::Object {
                first_key: self.keys.len(),
            });
            self.marker.enter_object(self.open.len(), start);
            self.key()?;
        } else {
            self.open.push(Open::Array);
        }
        Ok(false)
    }

    /// After a value: closes what ends here, and says whether another value follows.
    fn more(&mut self) -> Result<bool, Flaw> {
        loop {
            if let Some(Open::Object { .. }) = self.open.last() {
                self.marker.end_member(self.open.len(), self.at);
            }
            self.skip_space();
            match (self.open.last(), self.peek()) {
                (None, None) => return Ok(false),
                (Some(Open::Array), Some(b',')) => {
                    self.at += 1;
                    return Ok(true);
                }
                (Some(Open::Object { .. }), Some(b',')) => {
                    self.at += 1;
                    self.key()?;
                    return Ok(true);
                }
                (Some(Open::Array), Some(b']')) => {}
                (Some(&Open::Object { first_key }), Some(b'}')) => {
                    self.distinct_keys(first_key)?;
                    self.marker.leave_object(self.open.len());
                }
                _ => return Err(self.syntax()),
            }
            self.at += 1;
            self.open.pop();
        }
    }

    fn key(&mut self) -> Result<(), Flaw> {
        self.skip_space();
        let start = self.at;
        self.string(false)?;
        let span = start..self.at;
        let key = (self.text.get(span.clone())).and_then(|key| Json::new(key).as_str());
        let key = key.ok_or(Flaw::Syntax(start))?;
        self.skip_space();
        self.expect(b':')?;
        self.skip_space();
        let is_plain = matches!(key, Cow::Borrowed(_));
        self.marker
            .begin_member(self.open.len(), span, is_plain, self.at);
        self.keys.push(key);
        Ok(())
    }

    fn distinct_keys(&mut self, first: usize) -> Result<(), Flaw> {
        let keys = self.keys.get_mut(first..).unwrap_or_default();
        // Sort by length first, which tells most keys apart without reading them.
        keys.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        if let Some([key, _]) = keys.array_windows().find(|[a, b]| a == b) {
            return Err(Flaw::DuplicateKey(key.chars().take(64).collect()));
        }
        self.keys.truncate(first);
        Ok(())
    }

    fn string(&mut self, lone_surrogates: bool) -> Result<(), Flaw> {
        self.expect(b'"')?;
        loop {
            let block_end = self.at + strings::BLOCK;
            while self.at < block_end {
                self.at += strings::ordinary(self.rest());
                match self.peek() {
                    Some(b'"') => return self.expect(b'"'),
                    Some(b'\\') => self.escape(lone_surrogates)?,
                    Some(0x20..) => self.at += 1,
                    _ => return Err(self.syntax()),
                }
            }
            self.at += strings::valid_run(self.rest());
        }
    }

    fn escape(&mut self, lone_surrogates: bool) -> Result<(), Flaw> {
        if let [
            _,
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
            ..,
        ] = self.rest()
        {
            self.at += 2;
            return Ok(());
        }
        let start = self.at;
        let unit = self.code_unit().ok_or(Flaw::Syntax(start))?;
        self.at += 6;
        match (unit, self.code_unit()) {
            (0xD800..=0xDBFF, Some(0xDC00..=0xDFFF)) => self.at += 6,
            (0xD800..=0xDFFF, _) if !lone_surrogates => return Err(Flaw::LoneSurrogate(start)),
            _ => {}
        }
        Ok(())
    }

    fn code_unit(&self) -> Option<u32> {
        let digits = self.rest().strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit * 16 + char::from(digit).to_digit(16)?)
        })
    }

    fn number(&mut self) -> Result<(), Flaw> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _sign = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Flaw> {
        let count = self
            .rest()
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += count;
        if count == 0 {
            Err(self.syntax())
        } else {
            Ok(())
        }
    }

    fn word(&mut self, word: &str) -> Result<(), Flaw> {
        word.bytes().try_for_each(|byte| self.expect(byte))
    }

    fn skip_space(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\r' | b'\n')) {
            self.at += 1;
        }
    }

    fn expect(&mut self, byte: u8) -> Result<(), Flaw> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.syntax())
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn rest(&self) -> &[u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn syntax(&self) -> Flaw {
        Flaw::Syntax(self.at)
    }
}
