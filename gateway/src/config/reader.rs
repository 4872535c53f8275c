//! Turns one file's values into checked ones. `${…}` is filled in here, after the YAML was parsed,
//! so what a variable holds can never add a setting.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use toolward_policy::{Mistake, Place, Source};

use super::files::Files;
use super::text::Text;
use super::values::{self, Parsed};

pub(super) type Checked<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub source: Source<'a>,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub files: &'a RefCell<Files>,
}

impl Reader<'_> {
    pub(super) fn get<M, T>(
        &self,
        text: &Text<M>,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Checked<T> {
        let filled = self.fill(&text.written, text.place)?;
        parse(&filled).map_err(|(wrong, fix)| self.mistake(text.place, wrong, fix))
    }

    pub(super) fn optional<M, T>(
        &self,
        text: &Option<Text<M>>,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Checked<Option<T>> {
        text.as_ref().map(|text| self.get(text, parse)).transpose()
    }

    pub(super) fn or<M, T>(
        &self,
        text: &Option<Text<M>>,
        parse: impl Fn(&str) -> Parsed<T>,
        default: T,
    ) -> Checked<T> {
        Ok(self.optional(text, parse)?.unwrap_or(default))
    }

    pub(super) fn each<T>(&self, texts: &[Text], parse: fn(&str) -> Parsed<T>) -> Checked<Vec<T>> {
        texts.iter().map(|text| self.get(text, parse)).collect()
    }

    pub(super) fn path(&self, text: &Option<Text>, default: impl AsRef<Path>) -> Checked<PathBuf> {
        let written = self.optional(text, values::word)?;
        Ok(self
            .folder
            .join(written.as_ref().map_or(default.as_ref(), Path::new)))
    }

    pub(super) fn roots(&self, ca: &Option<Text>) -> Checked<Option<PathBuf>> {
        ca.as_ref().map(|ca| self.pem(ca)).transpose()
    }

    /// Reads the file too, so that a renewed certificate counts as a change.
    pub(super) fn pem(&self, text: &Text) -> Checked<PathBuf> {
        let path = self.folder.join(self.get(text, values::word)?);
        if !self.read(&path, text.place)?.contains("-----BEGIN ") {
            let fix = "give a file with a `-----BEGIN …-----` block";
            return Err(self.mistake(text.place, "this file is not in PEM format", fix));
        }
        Ok(path)
    }

    /// The text of the file that is named at `place`.
    pub(super) fn read(&self, path: &Path, place: Place) -> Checked<String> {
        self.files.borrow_mut().read(path).map_err(|error| {
            let fix = format!("relative paths start at {}", self.folder.display());
            self.mistake(place, format!("can't read this file: {error}"), fix)
        })
    }

    pub(super) fn mistake(
        &self,
        place: Place,
        wrong: impl Into<String>,
        fix: impl Into<String>,
    ) -> Mistake {
        self.source.mistake(place, wrong).help(fix)
    }

    /// Expands each `${…}`. The expanded text is not expanded again. `$${` stands for a plain `${`.
    pub(super) fn fill(&self, written: &str, place: Place) -> Checked<String> {
        let mut filled = String::new();
        let mut rest = written;
        while let Some((before, after)) = rest.split_once("${") {
            filled.push_str(before);
            if before.ends_with('$') {
                filled.push('{');
                rest = after;
                continue;
            }
            let (reference, after) = after.split_once('}').unwrap_or_default();
            filled.push_str(&self.look_up(reference, place)?);
            rest = after;
        }
        filled.push_str(rest);
        Ok(filled)
    }

    fn look_up(&self, reference: &str, place: Place) -> Checked<String> {
        if let Some(path) = reference.strip_prefix("file:") {
            let text = self.read(&self.folder.join(path), place)?;
            return Ok(text.trim_end_matches(['\r', '\n']).to_owned());
        }
        if !is_variable(reference) {
            let fix = "write `${NAME}` or `${file:PATH}`, or `$${` for a plain `${`";
            return Err(self.mistake(place, "this `${` names no variable or file", fix));
        }
        std::env::var(reference).map_err(|error| {
            let state = match error {
                std::env::VarError::NotPresent => "is not set",
                std::env::VarError::NotUnicode(_) => "is not UTF-8 text",
            };
            let wrong = format!("the environment variable `{reference}` {state}");
            self.mistake(
                place,
                wrong,
                "set it, or read the value from a file: `${file:PATH}`",
            )
        })
    }
}

/// Whether `${name}` names an environment variable.
pub(crate) fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
