//! The spellings under which a server opens the same file.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;

pub(super) fn percent_decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// In Unicode's form NFC, and with one `/` for `//` and `/./`.
pub(super) fn normalised(text: &str) -> Cow<'_, str> {
    let text = ComposingNormalizerBorrowed::new_nfc().normalize(text);
    if !text.contains("//") && !text.contains("/./") {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    for part in text.split_inclusive('/') {
        if !(plain.ends_with('/') && matches!(part, "/" | "./")) {
            plain.push_str(part);
        }
    }
    plain.into()
}

/// A [`normalised`] text without each `folder/../`, if it has any.
pub(super) fn without_detours(text: &str) -> Option<String> {
    text.contains("/../").then(|| {
        let mut parts = Vec::new();
        for part in text.split_inclusive('/') {
            match parts.last() {
                Some(last) if part == "../" && !matches!(*last, "/" | "../") => {
                    parts.truncate(parts.len() - 1)
                }
                _ => parts.push(part),
            }
        }
        parts.concat()
    })
}

/// The path in a `file:` URI of this machine, or else the text itself.
pub(super) fn path_of(text: &str) -> &str {
    let starts = ["file://localhost", "file://", "file:"];
    let path = starts.iter().find_map(|start| text.strip_prefix(start));
    path.filter(|path| path.starts_with('/')).unwrap_or(text)
}

/// Whether each string in this JSON is spelt as the functions here would spell it.
pub(super) fn is_plain(json: &[u8]) -> bool {
    let is_detour = |at: usize| matches!(json.get(at + 1), Some(b'/' | b'.'));
    json.is_ascii()
        && memchr::memchr2(b'\\', b'%', json).is_none()
        && !memchr::memchr_iter(b'/', json).any(is_detour)
}
