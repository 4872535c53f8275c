//! From a file's bytes to its passages.

mod extract;
mod extractor;
mod front_matter;
mod pdf;
mod split;

use std::panic::UnwindSafe;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

pub use extractor::Extractor;
use extractor::Pages;
pub(crate) use split::Passage;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(crate) enum Format {
    Text,
    Markdown,
    Html,
    Json,
    Pdf,
    Other,
}

impl Format {
    pub(crate) fn of(path: &str) -> Self {
        let extension = Path::new(path).extension().unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("txt" | "text") => Self::Text,
            Some("md" | "markdown") => Self::Markdown,
            Some("html" | "htm") => Self::Html,
            Some("json") => Self::Json,
            Some("pdf") => Self::Pdf,
            _ => Self::Other,
        }
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain",
            Self::Markdown => "text/markdown",
            Self::Html => "text/html",
            Self::Json => "application/json",
            Self::Pdf => "application/pdf",
            Self::Other => "application/octet-stream",
        }
    }
}

#[derive(Default)]
pub(crate) struct Document {
    pub(crate) passages: Vec<Passage>,
    pub(crate) front_matter: front_matter::Fields,
    /// Why some or all of the document can't be searched.
    pub(crate) problem: Option<String>,
    /// The problem is not in the file's bytes, so it may go away without the file changing.
    pub(crate) unread: bool,
}

impl Document {
    pub(crate) fn read(path: &Path, extractor: &Extractor) -> Self {
        let (problem, unread) = match Self::parse(path, extractor) {
            Ok(Ok(document)) => return document,
            Ok(Err(cause)) => (cause, false),
            Err(error) => (format!("{error:#}"), true),
        };
        Self {
            problem: Some(problem),
            unread,
            ..Self::default()
        }
    }

    /// The inner error is the file's fault, and the outer one is not.
    fn parse(path: &Path, extractor: &Extractor) -> Result<Result<Self, String>> {
        let bytes = || crate::folder::read(path);
        Ok(match Format::of(&path.to_string_lossy()) {
            format @ (Format::Text | Format::Markdown) => {
                let bytes = bytes()?;
                guarded(|| Self::from_text(format, &decode(&bytes)?))
            }
            format @ (Format::Html | Format::Json | Format::Pdf) => extractor
                .run(format, &bytes()?)?
                .and_then(|pages| guarded(|| Self::from_pages(format, pages))),
            Format::Other => {
                Err("only .txt, .md, .html, .json and .pdf files are searched".to_owned())
            }
        })
    }

    fn from_text(format: Format, text: &str) -> Result<Self> {
        let mut document = Self::default();
        let body = match front_matter::split(text) {
            Ok((fields, body)) => {
                document.front_matter = fields;
                body
            }
            Err(cause) => {
                document.problem = Some(format!(
                    "its front matter is searched as text, since {cause}"
                ));
                text
            }
        };
        document.passages = split::passages(format, body)?;
        if let Some(title) = document.front_matter.get("title").and_then(|t| t.as_str()) {
            split::entitle(&mut document.passages, title.trim());
        }
        ensure!(!document.passages.is_empty(), "it has no text");
        Ok(document)
    }

    fn from_pages(format: Format, pages: Pages) -> Result<Self> {
        let mut document = Self::default();
        for (number, page) in (1..).zip(pages) {
            match page {
                Ok(text) => {
                    let page = (format == Format::Pdf).then_some(number);
                    let passages = split::passages(format, &text)?.into_iter();
                    let numbered = passages.map(|passage| Passage { page, ..passage });
                    document.passages.extend(numbered);
                }
                Err(cause) => {
                    let problem = || format!("page {number} can't be read: {cause}");
                    document.problem.get_or_insert_with(problem);
                }
            }
        }
        ensure!(
            !document.passages.is_empty() || document.problem.is_some(),
            match format {
                Format::Pdf => "the PDF has no text: it is a scan that needs OCR, or it is damaged",
                _ => "it has no text",
            }
        );
        Ok(document)
    }
}

/// A parser's panic on one odd file must not stop the rest being indexed.
fn guarded<T>(parse: impl FnOnce() -> Result<T> + UnwindSafe) -> Result<T, String> {
    std::panic::catch_unwind(parse)
        .unwrap_or_else(|_| Err(anyhow!("its parser failed")))
        .map_err(|error| format!("{error:#}"))
}

/// UTF-8, or what a byte-order mark says, with every line ending in a line feed.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "it is not UTF-8 text: save it as UTF-8"
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
