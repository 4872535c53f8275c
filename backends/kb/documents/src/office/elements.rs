//! The content of a Word document or a slide, as blocks.

use anyhow::Result;
use office_oxide::ir::{self, Element, InlineContent, TextSpan, VerticalAlign, inline_to_text};

use crate::block::{Block, List, push_address};
use crate::table::Style;
use crate::table::markup::{self, MarkupCell};

/// The placeholders for a slide's date, footer and number.
const MARGINS: [&str; 3] = ["dt", "ftr", "sldNum"];

pub(super) fn blocks(elements: &[Element]) -> Result<Vec<Block>> {
    let mut found = Vec::new();
    for element in elements {
        match element {
            Element::Heading(heading) => {
                found.push(Block::Heading(
                    heading.level.into(),
                    inline_to_text(&heading.content),
                ));
            }
            Element::Paragraph(paragraph) => {
                let role = paragraph.placeholder_role.as_deref().unwrap_or_default();
                // A table of contents would match every search for a heading.
                let style = paragraph
                    .style
                    .as_deref()
                    .unwrap_or_default()
                    .to_lowercase();
                let lists_contents = style
                    .strip_prefix("toc ")
                    .is_some_and(|level| level.len() == 1);
                let text = text(&paragraph.content);
                if !MARGINS.contains(&role) && !lists_contents && !text.is_empty() {
                    found.push(Block::Paragraph(text));
                }
            }
            Element::List(items) => found.extend(list(items)?),
            Element::Table(rows) => found.extend(table(rows)?),
            Element::TextBox(text_box) => found.extend(blocks(&text_box.content)?),
            Element::CodeBlock(code) => found.push(Block::Code(code.content.clone())),
            _ => {}
        }
    }
    Ok(found)
}

fn text(content: &[InlineContent]) -> String {
    let mut text = String::new();
    // Word divides a run of text wherever it was edited.
    for run in content.chunk_by(|a, b| span(a).map(marks) == span(b).map(marks)) {
        let words = inline_to_text(run);
        let (struck, raised, address) = span(&run[0]).map(marks).unwrap_or_default();
        // Without its mark, a struck-out price would read as current, and 10³ as 103.
        match words.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            _ if struck => text.extend(["~~", &words, "~~"]),
            true if raised => text.extend(["^", &words]),
            _ => text += &words,
        }
        push_address(&mut text, address);
    }
    text.trim().to_owned()
}

fn span(content: &InlineContent) -> Option<&TextSpan> {
    match content {
        InlineContent::Text(span) => Some(span),
        _ => None,
    }
}

/// Whether the text is struck out, whether it is raised, and where it links to.
fn marks(span: &TextSpan) -> (bool, bool, &str) {
    let raised = span.vertical_align == Some(VerticalAlign::Superscript);
    (
        span.strikethrough,
        raised,
        span.hyperlink.as_deref().unwrap_or_default(),
    )
}

fn list(source: &ir::List) -> Result<Vec<Block>> {
    let mut items = List::default();
    let first = source.start_number.unwrap_or(1);
    for (index, item) in (0..).zip(&source.items) {
        let mut content = blocks(&item.content)?;
        if let Some(nested) = &item.nested {
            content.extend(list(nested)?);
        }
        items.push(
            source.ordered.then_some(first.saturating_add(index)),
            content,
        );
    }
    Ok(items.into_blocks())
}

fn table(table: &ir::Table) -> Result<Vec<Block>> {
    let row = |row: &ir::TableRow| {
        let cell = |cell: &ir::TableCell| {
            Ok(MarkupCell {
                content: blocks(&cell.content)?,
                width: cell.col_span as usize,
                height: cell.row_span as usize,
                style: match cell.content.iter().all(is_bold) {
                    _ if row.is_header => Style::Header,
                    true => Style::Strong,
                    false => Style::Plain,
                },
            })
        };
        row.cells.iter().map(cell).collect()
    };
    let rows = table.rows.iter().map(row).collect::<Result<_>>()?;
    markup::blocks(table.caption.clone().unwrap_or_default(), rows)
}

fn is_bold(element: &Element) -> bool {
    match element {
        Element::Heading(_) => true,
        Element::Paragraph(paragraph) => {
            let mut spans = paragraph.content.iter().filter_map(span);
            spans.all(|span| span.bold || span.text.trim().is_empty())
        }
        _ => false,
    }
}
