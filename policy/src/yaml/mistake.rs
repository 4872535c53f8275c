//! A mistake in a file, with its place and the likely fix.

use std::fmt;

use miette::{Diagnostic, LabeledSpan, NamedSource, Severity, SourceCode};

use super::Place;

/// As a diagnostic, a mistake underlines its place. As text, it is `file:line: message`.
#[derive(Debug)]
pub struct Mistake(Box<Parts>);

#[derive(Debug)]
struct Parts {
    file: NamedSource<String>,
    place: Place,
    message: String,
    help: Option<String>,
    severity: Severity,
}

impl Mistake {
    pub(super) fn new(name: &str, text: &str, place: Place, message: String) -> Self {
        let file = NamedSource::new(name, text.to_owned());
        Self(Box::new(Parts {
            file,
            place,
            message,
            help: None,
            severity: Severity::Error,
        }))
    }

    pub(crate) fn warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    /// Adds a hint on how to fix the mistake.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Suggests the choice that `written` is likely a misspelling of, or else lists all the choices.
    #[must_use]
    pub fn suggest<'a>(self, written: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<&str> = choices.into_iter().collect();
        match closest(written, choices.iter().copied()) {
            Some(choice) => self.help(format!("did you mean `{choice}`?")),
            None if choices.is_empty() => self,
            None => self.help(format!("expected one of `{}`", choices.join("`, `"))),
        }
    }
}

/// The choice that `written` is most likely a misspelling of.
pub fn closest<'a>(written: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase();
    let slips = (written.chars().count() / 3).max(1);
    choices
        .into_iter()
        // Comparing is quadratic, and `written` may be untrusted input.
        .filter(|choice| written.len() <= choice.len() * 2 + 4)
        .map(|choice| {
            (
                strsim::osa_distance(&written, &choice.to_lowercase()),
                choice,
            )
        })
        .filter(|(distance, _)| *distance <= slips)
        .min()
        .map(|(_, choice)| choice)
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts {
            file,
            place,
            message,
            ..
        } = &*self.0;
        match place.line {
            0 => write!(f, "{}: {message}", file.name()),
            line => write!(f, "{}:{line}: {message}", file.name()),
        }
    }
}

impl std::error::Error for Mistake {}

impl Diagnostic for Mistake {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn severity(&self) -> Option<Severity> {
        Some(self.0.severity)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.file)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let Place { line, offset, len } = self.0.place;
        let label = LabeledSpan::underline((offset, len));
        (line > 0).then(|| Box::new(std::iter::once(label)) as _)
    }
}
