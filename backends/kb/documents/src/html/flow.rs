//! An element's content, as headings, paragraphs, code and tables.

use anyhow::Result;
use markup5ever_rcdom::{Handle, NodeData};

use super::{attribute, declares, name, shown_children, table};
use crate::block::{Block, List, flatten, push_address};
use crate::table::Style;

const PARAGRAPHS: [&str; 27] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "caption",
    "center",
    "dd",
    "details",
    "dialog",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "header",
    "hr",
    "legend",
    "li",
    "main",
    "p",
    "section",
    "summary",
    "td",
    "th",
];

#[derive(Default)]
struct Flow {
    blocks: Vec<Block>,
    paragraph: String,
    bold: bool,
    in_heading: bool,
    /// Whether any of the text is not bold.
    has_plain: bool,
}

/// The blocks in a node, and whether all their text is bold.
pub(super) fn blocks(node: &Handle) -> Result<(Vec<Block>, Style)> {
    let mut flow = Flow {
        bold: is_bold(node),
        ..Flow::default()
    };
    let blocks = flow.inside(node)?;
    Ok((
        blocks,
        if flow.has_plain {
            Style::Plain
        } else {
            Style::Strong
        },
    ))
}

/// The text with its spaces and line breaks.
pub(super) fn verbatim(node: &Handle) -> String {
    match &node.data {
        NodeData::Text { contents } => contents.borrow().to_string(),
        _ if name(node) == "br" => "\n".to_owned(),
        _ => {
            let text: String = shown_children(node).iter().map(verbatim).collect();
            let ends_line = name(node) == "div" && !text.ends_with('\n');
            text + if ends_line { "\n" } else { "" }
        }
    }
}

/// What a screen reader says for an element that has no text.
fn text_alternative(node: &Handle) -> Option<String> {
    let kind = attribute(node, "type")
        .unwrap_or_default()
        .to_ascii_lowercase();
    if name(node) == "input" && ["checkbox", "radio"].contains(&&*kind) {
        return Some(
            attribute(node, "checked")
                .map_or("[ ]", |_| "[x]")
                .to_owned(),
        );
    }
    let is_control = matches!(name(node), "a" | "button" | "input");
    attribute(node, "alt").or(attribute(node, "aria-label").filter(|_| !is_control))
}

fn is_bold(node: &Handle) -> bool {
    let bold =
        |style: String| declares(&style, "font-weight", &["bold", "600", "700", "800", "900"]);
    matches!(name(node), "b" | "strong") || attribute(node, "style").is_some_and(bold)
}

impl Flow {
    /// The node's blocks, apart from those before it.
    fn inside(&mut self, node: &Handle) -> Result<Vec<Block>> {
        self.end_paragraph();
        let before = std::mem::take(&mut self.blocks);
        self.children(node)?;
        self.end_paragraph();
        Ok(std::mem::replace(&mut self.blocks, before))
    }

    fn children(&mut self, node: &Handle) -> Result<()> {
        for child in shown_children(node) {
            let outer = self.bold;
            self.bold |= is_bold(&child);
            match &child.data {
                NodeData::Text { contents } => self.words(&contents.borrow()),
                _ => self.element(&child)?,
            }
            self.bold = outer;
        }
        Ok(())
    }

    fn element(&mut self, node: &Handle) -> Result<()> {
        match name(node) {
            "br" => self.paragraph.push('\n'),
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                let outer = std::mem::replace(&mut self.in_heading, true);
                let title = flatten(self.inside(node)?)?;
                self.in_heading = outer;
                // Site generators end a heading with a link to itself.
                let title = title.trim_end_matches(['¶', '\u{200b}']).to_owned();
                self.blocks.push(Block::Heading(name[1..].parse()?, title));
            }
            "pre" => self.add(vec![Block::Code(format!(
                "```\n{}\n```",
                verbatim(node).trim_end()
            ))]),
            "table" => self.add(table::blocks(node)?),
            "ol" | "ul" => self.list(node)?,
            "code" if !self.in_heading => self.words(&format!("`{}`", verbatim(node))),
            name if PARAGRAPHS.contains(&name) => {
                self.end_paragraph();
                self.children(node)?;
                self.end_paragraph();
            }
            _ => self.inline(node)?,
        }
        Ok(())
    }

    fn inline(&mut self, node: &Handle) -> Result<()> {
        let start = self.paragraph.len();
        self.children(node)?;
        if self.paragraph.len() <= start {
            // In a table, an icon is often the whole answer.
            if let Some(text) = text_alternative(node).filter(|_| !self.in_heading) {
                self.words(&format!(" {text} "));
            }
            return Ok(());
        }
        // Without its mark, a struck-out price would read as current, and 10³ as 103.
        let (open, close) = match name(node) {
            "del" | "s" | "strike" => ("~~", "~~"),
            "sup" => ("^", ""),
            "button" | "option" => ("", " "),
            _ => ("", ""),
        };
        if self.paragraph.is_char_boundary(start) {
            self.paragraph.insert_str(start, open);
            self.paragraph.push_str(close);
        }
        if let Some(address) = attribute(node, "href").filter(|_| !self.in_heading) {
            push_address(&mut self.paragraph, &address);
        }
        Ok(())
    }

    fn list(&mut self, node: &Handle) -> Result<()> {
        let first = attribute(node, "start").and_then(|start| start.parse().ok());
        let mut number = (name(node) == "ol").then_some(first.unwrap_or(1u32));
        let mut list = List::default();
        self.end_paragraph();
        for child in shown_children(node) {
            let before = std::mem::take(&mut self.blocks);
            match &child.data {
                NodeData::Text { contents } => self.words(&contents.borrow()),
                _ => self.element(&child)?,
            }
            self.end_paragraph();
            list.push(number, std::mem::replace(&mut self.blocks, before));
            if name(&child) == "li" {
                number = number.map(|number| number.saturating_add(1));
            }
        }
        self.add(list.into_blocks());
        Ok(())
    }

    fn words(&mut self, text: &str) {
        for c in text.chars().filter(|c| *c != '\u{ad}') {
            if !c.is_whitespace() {
                self.has_plain |= !self.bold && !self.in_heading;
                self.paragraph.push(c);
            } else if self.paragraph.ends_with(|last: char| !last.is_whitespace()) {
                self.paragraph.push(' ');
            }
        }
    }

    fn add(&mut self, blocks: Vec<Block>) {
        self.end_paragraph();
        self.has_plain |= !blocks.is_empty();
        self.blocks.extend(blocks);
    }

    fn end_paragraph(&mut self) {
        let text = std::mem::take(&mut self.paragraph);
        if !text.trim().is_empty() {
            self.blocks.push(Block::Paragraph(text.trim().to_owned()));
        }
    }
}
