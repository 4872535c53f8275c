//! From a file's bytes to its passages. No I/O.
//!
//! Each format has a reader, which tells an `Outline` what it finds, in reading order. The outline
//! keeps track of the headings, and cuts the text between them into passages.

mod asciidoc;
mod block;
mod delimited;
mod format;
mod front_matter;
mod html;
mod json;
mod markdown;
mod office;
mod outline;
mod pdf;
mod rst;
mod split;
mod table;

use std::panic::UnwindSafe;

use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

pub use format::Format;
use outline::Outline;
pub use split::pack;

pub const HEADING_SEPARATOR: &str = " > ";

/// Below this, even a parser that takes quadratic time ends soon.
const ORDINARY_BYTES: usize = 256 << 10;
const SECRETS_ADVICE: &str =
    "so it isn't searched. Callers can still read it: to hide it, list it in .gitignore";
/// People don't write code whose lines are this long on average.
const MINIFIED_LINE_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Passage {
    /// The headings above the passage, outermost first.
    pub heading: String,
    pub page: Option<u32>,
    pub slide: Option<u32>,
    pub sheet: Option<String>,
    pub text: String,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Document {
    pub passages: Vec<Passage>,
    pub front_matter: front_matter::Fields,
    /// Why some of the document can't be searched, or may be misread.
    pub problem: Option<String>,
}

/// Whether parsing these bytes may loop, fill the memory or overflow the stack.
pub fn needs_own_process(format: Format, bytes: &[u8]) -> bool {
    use Format::*;
    match format {
        Doc | Ppt | Xls | Secrets | Other => false,
        Text | Yaml | Code => bytes.len() > ORDINARY_BYTES,
        // A few misnested tags can make an HTML parser build millions of elements, and each short
        // row of a table is filled up to the width of its header.
        Markdown => bytes.len() > ORDINARY_BYTES || bytes.contains(&b'<') || bytes.contains(&b'|'),
        Mdx | Rst | AsciiDoc | Html | Json | Csv | Tsv | Pdf | Docx | Pptx | Xlsx | Xlsm => true,
    }
}

/// The file as a client reads it, or `None` if it isn't text.
pub fn source_text(format: Format, bytes: &[u8]) -> Option<String> {
    match format {
        Format::Pdf => None,
        Format::Html => html::decode(bytes).ok(),
        _ => decode(bytes).ok(),
    }
}

impl Document {
    /// The error says why nothing of the file can be searched.
    pub fn parse(format: Format, bytes: Vec<u8>) -> Result<Self, String> {
        guarded(|| {
            let mut outline = Outline::default();
            read(format, bytes, &mut outline)?;
            let document = outline.finish()?;
            ensure!(
                !document.passages.is_empty() || document.problem.is_some(),
                match format {
                    Format::Pdf =>
                        "the PDF has no text: it is a scan that needs OCR, or it is damaged",
                    _ => "it has no text",
                }
            );
            Ok(document)
        })
    }
}

fn read(format: Format, bytes: Vec<u8>, outline: &mut Outline) -> Result<()> {
    match format {
        Format::Text => {
            let text = body(&bytes, outline)?;
            outline.prose(&text);
        }
        Format::Markdown => markdown::read(&body(&bytes, outline)?, outline)?,
        Format::Mdx => markdown::read(&markdown::from_mdx(&body(&bytes, outline)?)?, outline)?,
        Format::Rst => rst::read(&body(&bytes, outline)?, outline)?,
        Format::AsciiDoc => asciidoc::read(&body(&bytes, outline)?, outline)?,
        Format::Html => html::read(&html::decode(&bytes)?, outline)?,
        Format::Json => outline.prose(&json::text(&decode(&bytes)?)?),
        Format::Yaml => {
            let yaml = decode(&bytes)?;
            let is_secret = yaml.lines().any(|line| line.trim_end() == "kind: Secret");
            ensure!(!is_secret, "it has a Kubernetes Secret, {SECRETS_ADVICE}");
            outline.lines(&yaml, "");
        }
        Format::Code => {
            let code = decode(&bytes)?;
            ensure!(
                code.len() <= code.lines().count() * MINIFIED_LINE_BYTES,
                "it is minified code, which is not searched"
            );
            outline.lines(&code, "");
        }
        Format::Csv | Format::Tsv => delimited::read(&decode(&bytes)?, format, outline)?,
        Format::Pdf => pdf::read(bytes, outline)?,
        Format::Docx => office::read_document(bytes, outline)?,
        Format::Pptx => office::read_presentation(bytes, outline)?,
        Format::Xlsx | Format::Xlsm => office::read_workbook(bytes, outline)?,
        Format::Doc => bail!("it is in the format of Word 97-2003: save it as .docx"),
        Format::Ppt => bail!("it is in the format of PowerPoint 97-2003: save it as .pptx"),
        Format::Xls => bail!("it is in the format of Excel 97-2003: save it as .xlsx"),
        Format::Secrets => bail!("its name says that it holds secrets, {SECRETS_ADVICE}"),
        Format::Other => bail!("files of this kind are not searched"),
    }
    Ok(())
}

/// The text after the front matter, whose fields go to the outline.
fn body(bytes: &[u8], outline: &mut Outline) -> Result<String> {
    let mut text = decode(bytes)?;
    match front_matter::split(&text) {
        Ok((fields, body)) => {
            outline.front_matter = fields;
            text.drain(..text.len() - body.len());
        }
        Err(cause) => outline.report(format!(
            "its front matter is searched as text, since {cause}"
        )),
    }
    Ok(text)
}

/// A parser's panic on one odd file must not stop the rest being indexed.
fn guarded<T>(parse: impl FnOnce() -> Result<T> + UnwindSafe) -> Result<T, String> {
    std::panic::catch_unwind(parse)
        .unwrap_or_else(|_| Err(anyhow!("its parser failed")))
        .map_err(|error| format!("{error:#}"))
}

/// UTF-8, or what a byte-order mark says, with every line ending in a line feed.
pub fn decode(bytes: &[u8]) -> Result<String> {
    decode_as(UTF_8, bytes)
}

fn decode_as(encoding: &'static Encoding, bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding.decode(bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "it is not {} text: save it as UTF-8",
        encoding.name()
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
