//! Looking for a text in a record's arguments, or in its resource's URI.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use toolward_policy::Kind;
use toolward_protocol::tokens::{Token, Tokens, unescape};

use super::spellings::{is_plain, normalised, path_of, percent_decoded, without_detours};
use super::{Gaps, StoredRecord};

pub(super) const TOO_LONG: &str = "[REDACTED:too_long]";
const MASK: &str = "[REDACTED:";
/// How deep JSON may be nested in strings inside JSON.
const NESTING: u32 = 4;
/// How many characters of a value are shown.
const EXCERPT: usize = 300;

pub(crate) struct Needle {
    text: String,
    /// For the text as it was given, and for its other spellings.
    finders: Vec<Finder<'static>>,
}

impl Needle {
    pub(crate) fn new(text: String) -> Self {
        let decoded = percent_decoded(path_of(&text));
        let others = [normalised(&text), normalised(&decoded)];
        // Somebody who looks for `//` doesn't want every path.
        let others = others.iter().map(|it| &**it).filter(|it| *it != "/");
        let mut spellings = Vec::from_iter([&*text].into_iter().chain(others));
        spellings.dedup();
        let finders = (spellings.into_iter()).map(|it| Finder::new(it).into_owned());
        Self {
            finders: finders.collect(),
            text,
        }
    }

    /// What [`Self::find`] gives, or of a long value the part around the text.
    pub(crate) fn excerpt(&self, record: &StoredRecord) -> Option<String> {
        let found = self.find(record)?;
        let length = found.chars().count();
        let plain = normalised(&found);
        let place = |text: &str| Some(text.get(..self.position(text.as_bytes())?)?.chars().count());
        let before = place(&found).or_else(|| place(&plain)).unwrap_or_default();
        let start = (before.saturating_sub(EXCERPT / 3)).min(length.saturating_sub(EXCERPT));
        let dots = |is_cut: bool| is_cut.then_some('…').into_iter();
        let shown = dots(start > 0).chain(found.chars().skip(start).take(EXCERPT));
        Some(shown.chain(dots(start + EXCERPT < length)).collect())
    }

    /// The first value or name in the record that has the text, decoded.
    fn find(&self, record: &StoredRecord) -> Option<String> {
        (uri_of(record).and_then(|uri| self.in_text(uri, 0)))
            .or_else(|| self.in_json(record.arguments?.get(), NESTING))
    }

    /// Whether the record on `line` can neither have the text nor hide it.
    pub(super) fn rules_out(&self, line: &[u8]) -> bool {
        static HIDING: LazyLock<[Finder; 2]> =
            LazyLock::new(|| [MASK, r#""argumentsCapped""#].map(Finder::new));
        static STARTS: LazyLock<[Finder; 2]> =
            LazyLock::new(|| [r#""arguments""#, r#""resource""#].map(Finder::new));
        // What comes before, such as an issuer's URL, is not searched.
        let start = STARTS.iter().filter_map(|it| it.find(line)).min();
        let mut finders = self.finders.iter().chain(&*HIDING);
        finders.all(|it| it.find(line).is_none()) && start.is_none_or(|at| is_plain(&line[at..]))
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
        let has = |text: &str| self.is_spelt_in(text).then(|| text.to_owned());
        let has_escapes = || text.contains('\\') && text.trim_start().starts_with(['{', '[']);
        has(text)
            .or_else(|| has(&percent_decoded(text.contains('%').then_some(text)?)))
            .or_else(|| self.in_json(text, nesting.checked_sub(1).filter(|_| has_escapes())?))
    }

    fn is_spelt_in(&self, text: &str) -> bool {
        let has = |text: &str| self.position(text.as_bytes()).is_some();
        has(text) || {
            let plain = normalised(text);
            has(&plain) || without_detours(&plain).is_some_and(|direct| has(&direct))
        }
    }

    fn position(&self, text: &[u8]) -> Option<usize> {
        self.finders.iter().find_map(|finder| finder.find(text))
    }
}

fn uri_of<'a>(record: &'a StoredRecord) -> Option<&'a str> {
    let (kind, name) = record.named()?;
    (kind == Kind::Resource).then_some(name)
}
