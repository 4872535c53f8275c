//! The text of a PDF's pages.
//!
//! Text is read in the order that it is drawn, which is the order that it was written in.
//! Working the order out from the layout, as pdf_oxide's `extract_text` does, shuffles the
//! lines of some pages.

use anyhow::{Result, anyhow, ensure};
use pdf_oxide::PdfDocument;
use pdf_oxide::layout::TextSpan;
use toolward_search::is_unspaced;

use crate::outline::{Outline, Place};

// Distances, as multiples of the font's size.
const WORD_GAP: f32 = 0.12;
const LINE_GAP: f32 = 0.6;
const PARAGRAPH_GAP: f32 = 2.5;

pub(super) fn read(bytes: Vec<u8>, outline: &mut Outline) -> Result<()> {
    let damaged = |error| anyhow!("the PDF is damaged: {error}");
    let pdf = PdfDocument::from_bytes(bytes).map_err(damaged)?;
    ensure!(
        !pdf.is_encrypted() || pdf.is_authenticated(),
        "the PDF needs a password"
    );
    for (number, index) in (1..).zip(0..pdf.page_count().map_err(damaged)?) {
        outline.turn_to(Place::Page(number))?;
        match page(&pdf, index) {
            Ok(text) => outline.prose(&text),
            Err(cause) => outline.report(format!("page {number} can't be read: {cause}")),
        }
    }
    Ok(())
}

fn page(pdf: &PdfDocument, number: usize) -> Result<String> {
    let mut spans = pdf.extract_spans(number)?;
    spans.sort_by_key(|span| span.sequence);
    let mut text = String::new();
    let mut previous = None;
    for span in &spans {
        if let Some(previous) = previous.replace(span) {
            separate(&mut text, previous, span);
        }
        text.push_str(&span.text);
    }
    Ok(text.replace(|c: char| c.is_control() && c != '\n', " "))
}

/// Adds the space or break, if any, that belongs between two runs of text.
fn separate(text: &mut String, previous: &TextSpan, next: &TextSpan) {
    let size = previous.font_size.max(next.font_size);
    let down = (previous.bbox.y - next.bbox.y) / size;
    let across = (next.bbox.x - previous.bbox.x - previous.bbox.width) / size;
    if down.abs() < LINE_GAP {
        if across.abs() > WORD_GAP && !text.ends_with(' ') && !next.text.starts_with(' ') {
            text.push(' ');
        }
        return;
    }
    // A line ends where the page does, often inside a word.
    text.truncate(text.trim_end_matches(' ').len());
    let before_hyphen = text.strip_suffix('-').unwrap_or_default();
    // A heading is in another size than its text.
    let same_size = (previous.font_size - next.font_size).abs() < 0.5;
    if down > PARAGRAPH_GAP {
        text.push_str("\n\n");
    } else if before_hyphen.ends_with(char::is_lowercase)
        && next.text.starts_with(char::is_lowercase)
    {
        text.pop();
    } else if !(same_size && text.ends_with(is_unspaced) && next.text.starts_with(is_unspaced)) {
        text.push(' ');
    }
}
