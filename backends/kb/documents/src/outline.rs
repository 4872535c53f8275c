//! Gathers what a reader finds, in reading order, into passages under their headings.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::block::{Block, one_line};
use crate::front_matter::Fields;
use crate::split::Section;
use crate::table::Table;
use crate::{Document, HEADING_SEPARATOR, Passage};

pub(crate) const HEADING_BYTES: usize = 160;
/// Each passage repeats its headings, so a file of only short sections would grow a hundredfold.
const MAX_PASSAGES: usize = 200_000;
/// Each row repeats its column names, so a table too may grow a hundredfold.
pub(crate) const MAX_TABLE_BYTES: usize = 96 << 20;
const MAX_PROBLEMS: usize = 3;
/// Below every level that a document's own headings have.
const CAPTION_LEVEL: usize = usize::MAX;

pub(crate) enum Place {
    Page(u32),
    Slide(u32),
    Sheet(String),
}

#[derive(Default)]
pub(crate) struct Outline {
    pub front_matter: Fields,
    passages: Vec<Passage>,
    problems: Vec<String>,
    /// Has the current page, slide or sheet.
    place: Passage,
    headings: Vec<(usize, String)>,
    /// Whether a passage has the innermost heading yet.
    heading_used: bool,
    section: Section,
    table_bytes: usize,
}

impl Outline {
    /// Continues the text exactly where it stopped.
    pub fn prose(&mut self, text: &str) {
        self.section.push(text);
    }

    /// Continues the text with lines that stay whole. Each later passage of them repeats `header`.
    pub fn lines(&mut self, lines: &str, header: &str) {
        self.section.push_lines(lines, header);
    }

    pub fn extend(&mut self, blocks: Vec<Block>) -> Result<()> {
        blocks.into_iter().try_for_each(|block| self.add(block))
    }

    pub fn add(&mut self, block: Block) -> Result<()> {
        self.section.end_paragraph();
        match block {
            Block::Heading(level, title) => self.heading(level, &title)?,
            Block::Paragraph(text) => self.prose(&text),
            Block::Code(code) => self.lines(&code, ""),
            Block::Table(table) => self.table(table)?,
        }
        self.section.end_paragraph();
        Ok(())
    }

    pub fn heading(&mut self, level: usize, title: &str) -> Result<()> {
        let title = one_line(title);
        if title.is_empty() {
            return Ok(());
        }
        self.close(level)?;
        // A heading too long to repeat over each passage is searched as text.
        if title.len() > HEADING_BYTES {
            return self.add(Block::Paragraph(title));
        }
        self.headings.push((level, title));
        self.heading_used = false;
        Ok(())
    }

    fn table(&mut self, table: Table) -> Result<()> {
        let captioned = !table.caption.is_empty();
        self.heading(CAPTION_LEVEL, &table.caption)?;
        let rows = table.text(MAX_TABLE_BYTES.saturating_sub(self.table_bytes))?;
        self.table_bytes += rows.lines.len();
        self.lines(&rows.lines, &rows.header);
        if captioned {
            self.close(CAPTION_LEVEL)?;
        }
        Ok(())
    }

    /// Starts a page, slide or sheet, which no earlier heading covers.
    pub fn turn_to(&mut self, place: Place) -> Result<()> {
        self.close(0)?;
        match place {
            Place::Page(number) => self.place.page = Some(number),
            Place::Slide(number) => self.place.slide = Some(number),
            Place::Sheet(name) => self.place.sheet = Some(name),
        }
        Ok(())
    }

    /// Says why a part of the file can't be searched, or may be misread.
    pub fn report(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem);
        }
    }

    /// Adds a field to the front matter, unless it is empty or the document has it already.
    pub fn describe(&mut self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        if value != "" && value.as_array().is_none_or(|list| !list.is_empty()) {
            self.front_matter.entry(field).or_insert(value);
        }
    }

    /// Ends the current section, and every heading at this level or below it.
    fn close(&mut self, level: usize) -> Result<()> {
        let mut section = std::mem::take(&mut self.section);
        // With no text and no subsection, nothing else would carry this heading's words.
        if let Some((last, title)) = self.headings.last()
            && *last >= level
            && !self.heading_used
            && section.is_blank()
        {
            section.push(title);
        }
        let titles: Vec<&str> = self.headings.iter().map(|(_, title)| &**title).collect();
        let heading = titles.join(HEADING_SEPARATOR);
        let passages = section.passages().into_iter().map(|text| Passage {
            heading: heading.clone(),
            text,
            ..self.place.clone()
        });
        self.passages.extend(passages);
        ensure!(
            self.passages.len() <= MAX_PASSAGES,
            "it has over {MAX_PASSAGES} passages: divide it into several files"
        );
        self.headings.retain(|(outer, _)| *outer < level);
        self.heading_used = true;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Document> {
        self.close(0)?;
        if self.passages.is_empty() {
            self.prose(&crate::front_matter::text(&self.front_matter));
            self.close(0)?;
        }
        if let Some(title) = self.front_matter.get("title").and_then(Value::as_str) {
            entitle(&mut self.passages, &one_line(title));
        }
        Ok(Document {
            passages: self.passages,
            front_matter: self.front_matter,
            problem: (!self.problems.is_empty()).then(|| self.problems.join("; ")),
        })
    }
}

/// Makes the document's title the outermost heading, where it isn't that already.
fn entitle(passages: &mut [Passage], title: &str) {
    if !(1..=HEADING_BYTES).contains(&title.len()) {
        return;
    }
    for Passage { heading, .. } in passages {
        if heading.is_empty() {
            title.clone_into(heading);
        } else if !heading.starts_with(title) {
            *heading = [title, heading].join(HEADING_SEPARATOR);
        }
    }
}
