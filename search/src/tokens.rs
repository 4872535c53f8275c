//! Cuts text into tokens in lower case and without accents. Tools and queries are cut alike.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer runs are base64 and the like, which nobody types.
const MAX_WORD_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token {
    /// A run of letters and digits that has only one part.
    Word,
    /// `git` and `hub` of `GitHub`.
    Part,
    /// `github` of `GitHub`.
    Compound,
    /// Two neighbours in a name as one word: `github` of `getGitHubUser`, and `wifi` of `Wi-Fi`.
    Joined,
    /// One character of a script that doesn't show where words end.
    Character,
    /// Two such characters in a row. Pairs find words without a dictionary.
    Pair,
}

pub(crate) fn tokenize(text: &str, mut emit: impl FnMut(Token, &str)) {
    let text = without_accents(text);
    let mut rest = text.as_ref();
    // The last part, while the next one may join it.
    let mut previous = String::new();
    let mut lower = String::new();
    while let Some(first) = rest.chars().next() {
        let run;
        if is_paired(first) {
            (run, rest) = split_while(rest, is_paired);
            characters_and_pairs(run, &mut emit);
            previous.clear();
        } else if is_in_word(first) {
            (run, rest) = split_while(rest, is_in_word);
            if run.len() <= MAX_WORD_BYTES {
                word(run, &mut previous, &mut lower, &mut emit);
            }
        } else {
            (run, rest) = split_while(rest, |c| !is_paired(c) && !is_in_word(c));
            if !matches!(run, "-" | "_" | "." | "\u{2010}") {
                previous.clear();
            }
        }
    }
}

fn word(run: &str, previous: &mut String, lower: &mut String, emit: &mut impl FnMut(Token, &str)) {
    let (mut count, mut left) = (0, run.len());
    for part in parts(run) {
        (count, left) = (count + 1, left - part.len());
        set_lower(lower, part);
        let is_whole = part.len() == run.len();
        emit(if is_whole { Token::Word } else { Token::Part }, lower);
        // The only two parts of a word are its compound.
        let is_compound = count == 2 && left == 0;
        if !previous.is_empty() && !is_compound {
            previous.push_str(lower);
            emit(Token::Joined, previous);
        }
        std::mem::swap(previous, lower);
    }
    if count > 1 {
        set_lower(lower, run);
        emit(Token::Compound, lower);
    }
}

fn characters_and_pairs(run: &str, emit: &mut impl FnMut(Token, &str)) {
    let mut previous = None;
    for (start, c) in run.char_indices() {
        let end = start + c.len_utf8();
        emit(Token::Character, &run[start..end]);
        if let Some(previous) = previous.replace(start) {
            emit(Token::Pair, &run[previous..end]);
        }
    }
}

/// `get`, `HTTP`, `Response` and `2` of `getHTTPResponse2`.
pub fn parts(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut chars = word.char_indices();
        let (_, mut last) = chars.next()?;
        let boundary = chars.find(|&(at, c)| {
            let before = std::mem::replace(&mut last, c);
            before.is_numeric() != c.is_numeric()
                || c.is_uppercase()
                    && (before.is_lowercase() || ends_acronym(&word[at + c.len_utf8()..]))
        });
        let part;
        (part, word) = word.split_at(boundary.map_or(word.len(), |(at, _)| at));
        Some(part)
    })
}

/// Whether the capital before `rest` starts a word. The last one in `URLs` doesn't.
fn ends_acronym(rest: &str) -> bool {
    let unless_plural = rest.strip_prefix('s').unwrap_or(rest);
    unless_plural.starts_with(char::is_lowercase)
}

/// Whether `c` belongs to a script written without spaces: Han and kana.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3041}'..='\u{30fa}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Also the kana's long vowel, Thai, and Hangul, whose words carry their particles.
fn is_paired(c: char) -> bool {
    is_unspaced(c) || matches!(c, 'ー' | '\u{e01}'..='\u{e4e}' | '\u{ac00}'..='\u{d7a3}')
}

fn is_in_word(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric();
    }
    (c.is_alphanumeric() || is_combining_mark(c) && c < '\u{20d0}') && !is_paired(c)
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// Full-width forms and ligatures become the usual letters too.
fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}');
    text.nfkd().filter(|c| !is_accent(c)).nfc().collect()
}

fn set_lower(lower: &mut String, text: &str) {
    lower.clear();
    if text.is_ascii() {
        lower.push_str(text);
        lower.make_ascii_lowercase();
    } else {
        // Going through upper case makes `ß` and `ss` one, and both small sigmas.
        let upper = text.chars().flat_map(char::to_uppercase);
        lower.extend(upper.flat_map(char::to_lowercase));
    }
}
