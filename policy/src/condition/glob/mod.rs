//! `path.glob(patterns)`.
//!
//! A policy doesn't know which server or file system gets a path, so the text is read in each way
//! that one might. It matches if every reading does, and doesn't if none could. Anything between is
//! an evaluation error, which fails closed in an allow and in a deny. Odd text that no reading
//! brings near a pattern is no error, so a deny can look at every string of a call.

mod pattern;
mod readings;

use icu_normalizer::ComposingNormalizerBorrowed;
use regex::Regex;

use super::{Budget, EvaluationError};

pub(super) struct Globs {
    /// Matches a reading that is certainly one of the paths meant.
    exact: Regex,
    /// Matches a [folded](fold) reading that may be one of them.
    loose: Regex,
    /// Matches a folded reading that may be the end of one, unless it is a [bare word](is_word).
    partial: Option<Regex>,
}

impl Globs {
    pub(super) fn compile(patterns: &[&str]) -> Result<Self, String> {
        let (mut exact, mut loose, mut partial) = (Vec::new(), Vec::new(), Vec::new());
        for written in patterns {
            let parsed =
                pattern::parse(written).map_err(|cause| format!("`{written}`: {cause}"))?;
            exact.extend(parsed.iter().map(pattern::Pattern::exact));
            loose.extend(parsed.iter().map(pattern::Pattern::loose));
            partial.extend(parsed.iter().filter_map(pattern::Pattern::partial));
        }
        let any_of = |alternatives: Vec<String>| {
            Regex::new(&format!("^(?:{})$", alternatives.join("|")))
                .map_err(|_| "these patterns are too large".to_owned())
        };
        Ok(Self {
            exact: any_of(exact)?,
            loose: any_of(loose)?,
            partial: (!partial.is_empty()).then(|| any_of(partial)).transpose()?,
        })
    }

    pub(super) fn matches(&self, text: &str, budget: &mut Budget) -> Result<bool, EvaluationError> {
        let (mut some, mut all) = (false, true);
        for reading in readings::of(text, budget)? {
            let Some(path) = reading else {
                all = false;
                continue;
            };
            budget.read(path.len() * if path.is_ascii() { 2 } else { 8 })?;
            let folded = fold(&path);
            let (exact, loose) = (self.exact.is_match(&path), self.loose.is_match(&folded));
            let partial = self.partial.as_ref().is_some_and(|it| it.is_match(&folded));
            some |= exact || loose || partial && !is_word(&folded);
            all &= exact && loose;
        }
        if some && !all {
            return Err(EvaluationError::Failed(
                "whether the path matches depends on how the server reads it".into(),
            ));
        }
        Ok(some)
    }
}

/// Whether the reading is one name of letters and digits, as many arguments are that are no path.
fn is_word(reading: &str) -> bool {
    (reading.get(2..)).is_some_and(|name| name.chars().all(char::is_alphanumeric))
}

/// One spelling for all that a file system may take for the same name.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // HFS+ skips these.
    let is_skipped = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let letters = (text.chars().filter(|c| !is_skipped(c)))
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase);
    (ComposingNormalizerBorrowed::new_nfc().normalize_iter(letters)).collect()
}

/// Where a path starts. A reading is this character, then `/` and a name for each of its names.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Root {
    /// A drive, such as `C:`, is the first name below it.
    Top = b'0',
    Home = b'1',
    Current = b'2',
    /// Above the current folder, or wherever a symbolic link or a variable leads.
    Unknown = b'3',
}

impl Root {
    fn mark(self) -> char {
        char::from(self as u8)
    }
}

fn is_drive(name: &str) -> bool {
    matches!(name.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic())
}
