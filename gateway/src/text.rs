//! Untrusted text, made safe for a log or a terminal.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use toolward_policy::{Caller, scrub_text};

/// What may be one emoji made of several characters.
static EMOJI: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let part = r"\p{Extended_Pictographic}[\p{Emoji_Modifier}\x{FE0F}]?";
    Regex::new(&format!(
        r"{part}(?:[\x{{E0020}}-\x{{E007F}}]+|(?:\x{{200D}}{part})+)"
    ))
    .ok()
});

/// A joiner or a variation selector that does a visible job, after the character before it and
/// perhaps with the one after it. `console/invisible.js` has the same list.
static SPELLING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let cursive = r"[[\p{scx=Arabic}\p{scx=Syriac}\p{scx=Nko}]&&[\p{L}\p{M}]]";
    let indic = r"[[\x{900}-\x{DFF}]&&\p{L}]";
    let virama =
        r"[\x{94D}\x{9CD}\x{A4D}\x{ACD}\x{B4D}\x{BCD}\x{C4D}\x{CCD}\x{D4D}\x{DCA}\x{103A}\x{17D2}]";
    let uses = [
        r"[\p{Emoji}&&\p{Extended_Pictographic}][\x{FE0E}\x{FE0F}]",
        r"[0-9#*]\x{FE0F}\x{20E3}",
        &format!(r"{cursive}(?:\x{{200C}}{cursive}|\x{{200D}}(?:\P{{L}}|$))"),
        &format!(r"{virama}[\x{{200C}}\x{{200D}}]|{indic}[\x{{200C}}\x{{200D}}]{virama}"),
        r"[\p{Mongolian}&&\p{L}][\x{180B}-\x{180F}]",
    ];
    Regex::new(&format!("^(?:{})", uses.join("|"))).ok()
});

/// Shown as `sam ("Sam Example", "sam@example.com")`. People may choose their own name and email, so
/// those come after the subject, in quotes that they can't close.
pub(crate) struct Person<'a> {
    pub(crate) subject: &'a str,
    pub(crate) name: Option<&'a str>,
    pub(crate) email: Option<&'a str>,
}

impl<'a> Person<'a> {
    pub(crate) fn of(caller: &'a Caller) -> Self {
        Self {
            subject: &caller.subject,
            name: caller.name.as_deref(),
            email: caller.email.as_deref(),
        }
    }
}

impl fmt::Display for Person<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = [self.name, self.email].into_iter().flatten();
        let labels = Vec::from_iter(labels.filter(|label| *label != self.subject).map(quoted));
        f.write_str(&printable(self.subject))?;
        match labels.is_empty() {
            true => Ok(()),
            false => write!(f, " ({})", labels.join(", ")),
        }
    }
}

/// A run of spaces could pass for a new column, or wrap to a new line.
fn quoted(label: &str) -> String {
    let words = Vec::from_iter(label.split_whitespace()).join(" ");
    printable(&serde_json::Value::from(words).to_string())
}

/// Scrubs `text` and keeps about `most` bytes of it, without reading all of a huge text.
pub(crate) fn scrub_within(text: &str, most: usize) -> Cow<'_, str> {
    // Scrubbing reads past the cut, so that a secret lying across it is still seen whole.
    let read = &text[..text.floor_char_boundary(most + 4096)];
    let scrubbed = scrub_text(read);
    if read.len() == text.len() && scrubbed.len() <= most {
        return scrubbed;
    }
    format!(
        "{}[REDACTED:too_long]",
        &scrubbed[..scrubbed.floor_char_boundary(most)]
    )
    .into()
}

/// Escapes whatever could end a line, drive a terminal, or hide or reorder text. The escapes are
/// JSON's, so JSON on one line stays JSON with the same meaning. Emoji, and words that are
/// spelt with a joiner, stay as they are.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut emoji = None;
    let mut is_in_emoji = |at| {
        let emoji = emoji.get_or_insert_with(|| emoji_sequences(text).peekable());
        while emoji.next_if(|found| found.end() <= at).is_some() {}
        emoji.peek().is_some_and(|found| found.start() < at)
    };
    for (at, character) in text.char_indices() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\t' => shown.push(' '),
            _ if character.is_control()
                || is_invisible(character) && !is_in_emoji(at) && !is_spelling(text, at) =>
            {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    shown.push_str(&format!("\\u{unit:04x}"));
                }
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// Only the sequences that Unicode lists, since any other could carry data in its joiners or tags.
fn emoji_sequences(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    let candidates = EMOJI.iter().flat_map(move |emoji| emoji.find_iter(text));
    candidates.filter(|found| emojis::get(found.as_str()).is_some())
}

/// Whether the invisible character that starts at byte `at` changes how its neighbours are drawn.
fn is_spelling(text: &str, at: usize) -> bool {
    let before = text[..at].char_indices().next_back();
    (before.zip(SPELLING.as_ref())).is_some_and(|((start, _), uses)| uses.is_match(&text[start..]))
}

/// Unicode's `Default_Ignorable_Code_Point`, and its line and paragraph separators.
fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}'
    )
}
