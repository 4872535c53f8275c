//! Looking for a text in a record's arguments, or in its resource's URI.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use percent_encoding::percent_decode_str;
use toolward_policy::Kind;
use toolward_protocol::tokens::{Token, Tokens, unescape};

use super::{Gaps, StoredRecord};

pub(super) const TOO_LONG: &str = "[REDACTED:too_long]";
const MASK: &str = "[REDACTED:";
/// How deep JSON may be nested in strings inside JSON.
const NESTING: u32 = 4;

pub(crate) struct Needle {
    text: String,
    finder: Finder<'static>,
}

impl Needle {
    pub(crate) fn new(text: String) -> Self {
        Self {
            finder: Finder::new(&text).into_owned(),
            text,
        }
    }

    /// The first value or name in the record that has the text, decoded.
    pub(crate) fn find(&self, record: &StoredRecord) -> Option<String> {
        (uri_of(record).and_then(|uri| self.in_text(uri, 0)))
            .or_else(|| self.in_json(record.arguments?.get(), NESTING))
    }

    /// Whether the record on `line` can neither have the text nor hide it.
    pub(super) fn rules_out(&self, line: &[u8]) -> bool {
        static HIDING: LazyLock<[Finder; 2]> =
            LazyLock::new(|| [MASK, r#""argumentsCapped""#].map(Finder::new));
        let mut finders = [&self.finder].into_iter().chain(&*HIDING);
        finders.all(|it| it.find(line).is_none()) && memchr::memchr2(b'\\', b'%', line).is_none()
    }

    /// If it isn't, and might have been in what the record leaves out, that is counted in `gaps`.
    pub(super) fn is_in(&self, record: &StoredRecord, gaps: &mut Gaps) -> bool {
        // Earlier versions left some arguments out with no mark.
        if self.find(record).is_some() || record.arguments_capped && self.text == TOO_LONG {
            return true;
        }
        let uri = uri_of(record).unwrap_or_default();
        if record.arguments_capped || uri.ends_with(TOO_LONG) {
            gaps.cut += 1;
        } else if (record.arguments_masked || uri.contains(MASK)) && !self.text.starts_with(MASK) {
            gaps.masked += 1;
        }
        false
    }

    fn in_json(&self, json: &str, nesting: u32) -> Option<String> {
        Tokens::new(json).find_map(|(token, _)| match token {
            Token::Key(raw) | Token::String(raw) | Token::Word(raw) => {
                self.in_text(&unescape(raw), nesting)
            }
            Token::Object | Token::Array | Token::End => None,
        })
    }

    fn in_text(&self, text: &str, nesting: u32) -> Option<String> {
        let has = |text: &str| self.finder.find(text.as_bytes()).map(|_| text.to_owned());
        let has_escapes = || text.contains('\\') && text.trim_start().starts_with(['{', '[']);
        has(text)
            .or_else(|| has(&percent_decode_str(text).decode_utf8_lossy()))
            .or_else(|| self.in_json(text, nesting.checked_sub(1).filter(|_| has_escapes())?))
    }
}

fn uri_of<'a>(record: &'a StoredRecord) -> Option<&'a str> {
    let (kind, name) = record.named()?;
    (kind == Kind::Resource).then_some(name)
}
