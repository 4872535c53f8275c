//! Tables of every format, written with a line for each row.
//!
//! A row under a header is `Column: value; Column: value`. Where no row is clearly a header, a
//! guess could put a value under the wrong name. So the cells are written in their order, and each
//! passage starts with the first row, which is right whether or not that row is a header.

pub(crate) mod grid;
mod header;
pub(crate) mod markup;

use std::rc::Rc;

use anyhow::{Result, ensure};

pub(crate) use header::is_names;

use crate::outline::{HEADING_BYTES, MAX_TABLE_BYTES};
use crate::split::{PASSAGE_BYTES, pack};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Style {
    #[default]
    Plain,
    /// Bold, or marked as the header of its row.
    Strong,
    /// Marked as a header.
    Header,
}

/// A cell that has text. One that spans several rows is in each of them.
#[derive(Clone)]
pub(crate) struct Cell {
    pub text: Rc<str>,
    pub column: usize,
    pub width: usize,
    pub style: Style,
}

/// At least one cell, from left to right.
pub(crate) type Row = Vec<Cell>;

#[derive(Default)]
pub(crate) struct Table {
    pub caption: String,
    rows: Vec<Row>,
    /// Whether the format has a header by custom, as CSV does.
    expects_header: bool,
}

#[derive(Default)]
pub(crate) struct Text {
    pub lines: String,
    /// The row to repeat in each passage, if the lines don't name their columns.
    pub header: String,
}

impl Cell {
    fn end(&self) -> usize {
        self.column.saturating_add(self.width)
    }
}

impl Table {
    pub fn text(&self, max_bytes: usize) -> Result<Text> {
        let (titles, rows) = self.rows.split_at(header::titles(&self.rows));
        let (header, body) = rows.split_at(header::height(rows, self.expects_header));
        let mut header = &header::spread(header)[..];
        let columns = columns(rows);
        let mut text = Text::default();
        for title in titles {
            text.lines += &in_order(title, &self::columns(std::slice::from_ref(title)));
            text.lines.push('\n');
        }
        let mut names_unused = !header.is_empty();
        for (index, row) in body.iter().enumerate() {
            let divides = matches!(&**row, [cell] if cell.column <= columns[0] && cell.width > 1);
            if divides {
                text.lines += &row[0].text;
            } else if header.is_empty() {
                let line = in_order(row, &columns);
                if index == 0
                    && (columns.len() > 2 || row.len() == 2 && row[0].style == Style::Plain)
                {
                    text.header.clone_from(&line);
                }
                text.lines += &line;
            } else if !names_unused && header::starts_again(&body[index..]) {
                (header, names_unused) = (std::slice::from_ref(row), true);
                continue;
            } else {
                text.lines += &by_name(row, header, &columns);
                names_unused = false;
            }
            text.lines.push('\n');
            ensure!(
                text.lines.len() <= max_bytes,
                "its tables have over {} MiB of text: divide it into several files",
                MAX_TABLE_BYTES >> 20
            );
        }
        Ok(text)
    }
}

/// The row's cell that starts in this column.
pub(crate) fn at(row: &[Cell], column: usize) -> Option<&Cell> {
    let index = row.binary_search_by_key(&column, |cell| cell.column).ok()?;
    Some(&row[index])
}

/// The columns in which a cell starts, in order.
fn columns(rows: &[Row]) -> Vec<usize> {
    let starts = rows.iter().flatten().map(|cell| cell.column);
    Vec::from_iter(std::collections::BTreeSet::from_iter(starts))
}

/// `a | b | c`, with a place for each empty cell, or `key: value` where the row is plainly that.
fn in_order(row: &[Cell], columns: &[usize]) -> String {
    let mut line = String::new();
    let mut previous: Option<&Cell> = None;
    let mut place = 0;
    for cell in row {
        let steps = columns.partition_point(|column| *column < cell.column) - place;
        place += steps;
        let is_paired = steps == 1 && place % 2 == 1;
        let strong = |cell: &Cell| cell.style > Style::Plain;
        match previous.replace(cell) {
            Some(key) if columns.len() == 2 || is_paired && strong(key) && !strong(cell) => {
                line += if key.text.ends_with([':', '：']) {
                    " "
                } else {
                    ": "
                };
            }
            Some(_) if steps == 1 && cell.style == Style::Header => line += "; ",
            _ => line += &" | ".repeat(steps),
        }
        line += &cell.text;
    }
    line.trim_start().to_owned()
}

/// A row too long for a passage becomes several lines, each of which starts with its first cell.
fn by_name(row: &[Cell], header: &[Row], columns: &[usize]) -> String {
    let labels: Vec<String> = row
        .iter()
        .map(|cell| label(cell, header, columns))
        .collect();
    let cells = || labels.iter().zip(row);
    let fields: Vec<String> = cells()
        .map(|(label, cell)| [label, &*cell.text].concat())
        .collect();
    let whole = fields.join("; ");
    if whole.len() <= PASSAGE_BYTES {
        return whole;
    }
    let key = fields.first().filter(|key| key.len() <= HEADING_BYTES);
    let start = key.map_or(String::new(), |key| format!("{key}; "));
    let mut lines: Vec<String> = Vec::new();
    for (label, cell) in cells().skip(key.iter().len()) {
        for piece in pack(&cell.text, PASSAGE_BYTES - start.len() - label.len()) {
            match lines.last_mut() {
                Some(line) if line.len() + 2 + label.len() + piece.len() <= PASSAGE_BYTES => {
                    line.extend(["; ", label, piece]);
                }
                _ => lines.push([&start, label, piece].concat()),
            }
        }
    }
    lines.join("\n")
}

/// The names above a cell, outermost first, with a colon.
fn label(cell: &Cell, header: &[Row], columns: &[usize]) -> String {
    let mut levels: Vec<String> = Vec::new();
    for row in header {
        let first = row.partition_point(|name| name.end() <= cell.column);
        let above = row[first..]
            .iter()
            .take_while(|name| name.column < cell.end());
        let names = above.map(|name| shortened(&name.text).trim_end_matches([':', '：']));
        levels.push(names.collect::<Vec<_>>().join(" and "));
    }
    levels.retain(|level| !level.is_empty());
    levels.dedup();
    let name = levels.join(" / ");
    match columns.partition_point(|column| *column < cell.column) {
        _ if !name.is_empty() => format!("{}: ", shortened(&name)),
        // An empty corner is above the rows' own names.
        0 => name,
        index => format!("Column {}: ", index + 1),
    }
}

/// Leaves most of a passage for the value.
fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(PASSAGE_BYTES / 3)]
}
