//! What HTML, Word and PowerPoint have in common: headings, paragraphs, code and tables.

use anyhow::Result;

use crate::outline::MAX_TABLE_BYTES;
use crate::table::Table;

pub(crate) enum Block {
    /// With its level, of which 1 is the outermost.
    Heading(usize, String),
    Paragraph(String),
    Code(String),
    Table(Table),
}

/// The blocks as one line, for a place that holds no more, such as a table's cell.
pub(crate) fn flatten(blocks: Vec<Block>) -> Result<String> {
    let mut line = String::new();
    for block in blocks {
        match block {
            Block::Heading(_, text) | Block::Paragraph(text) | Block::Code(text) => line += &text,
            Block::Table(table) => {
                let rows = table.text(MAX_TABLE_BYTES.saturating_sub(line.len()))?;
                line += &table.caption;
                line.extend(rows.lines.lines().flat_map(|row| [" (", row, ")"]));
            }
        }
        line.push(' ');
    }
    Ok(one_line(&line))
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Adds a link's address after its words. A relative address would mean nothing in a passage.
pub(crate) fn push_address(text: &mut String, address: &str) {
    let absolute = address.starts_with("https://") || address.starts_with("http://");
    let words = text.trim_end();
    let words = words.strip_suffix('/').unwrap_or(words);
    if absolute && !words.is_empty() && !words.ends_with(address.trim_end_matches('/')) {
        text.extend([" (", address, ")"]);
    }
}

/// The items of a list as one paragraph, with a line for each. Other blocks in an item end it.
#[derive(Default)]
pub(crate) struct List {
    blocks: Vec<Block>,
}

impl List {
    pub fn push(&mut self, number: Option<u32>, item: Vec<Block>) {
        let mut marker = Some(number.map_or("- ".to_owned(), |number| format!("{number}. ")));
        for block in item {
            let Block::Paragraph(text) = block else {
                self.blocks.push(block);
                continue;
            };
            let start = marker.take().unwrap_or("  ".to_owned());
            let text = start + &text.replace('\n', "\n  ");
            match self.blocks.last_mut() {
                Some(Block::Paragraph(list)) => list.extend(["\n", &text]),
                _ => self.blocks.push(Block::Paragraph(text)),
            }
        }
    }

    pub fn into_blocks(self) -> Vec<Block> {
        self.blocks
    }
}
