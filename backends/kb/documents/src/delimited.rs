//! CSV and TSV.

use std::borrow::Cow;

use anyhow::{Context, Result};
use csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};

use crate::Format;
use crate::block::one_line;
use crate::outline::Outline;
use crate::table::grid::{self, Grid};
use crate::table::{Cell, Row, Style, is_names};

/// The likeliest to be the separator comes last. A comma is often only part of a number or a name.
const SEPARATORS: [u8; 4] = *b",|;\t";
const SAMPLE_RECORDS: usize = 200;
/// Enough to get past the titles to the header.
const TITLE_RECORDS: usize = 5;

pub(super) fn read(source: &str, format: Format, outline: &mut Outline) -> Result<()> {
    let (separator, text) = declared(source).unwrap_or_else(|| (separator(source, format), source));
    let first_line = 1 + usize::from(text.len() < source.len());
    let text = &*unspaced(text, separator);
    let line = |at: usize| {
        let record = text[at..].trim_start_matches('\n');
        first_line + text[..text.len() - record.len()].matches('\n').count()
    };
    let mut grid = Grid::new();
    let (mut number, mut start) = (0, 0);
    // The current table's records.
    let mut shapes = Vec::new();
    let mut overlong_at = None;
    let mut end_table = |shapes: &mut Vec<Shape>| {
        overlong_at = overlong_at.or(overlong(shapes).map(|shape| shape.offset));
        shapes.clear();
    };
    for record in records(text, separator) {
        let record = record.context("it is not valid CSV")?;
        start = record
            .position()
            .map_or(0, |position| position.byte() as usize);
        // The reader skips empty lines, but they are what sets two tables apart.
        let after_gap = text[start..].starts_with('\n');
        number += 1 + usize::from(after_gap);
        let row = cells(&record);
        let is_names = is_names(&row);
        if row.is_empty() || after_gap && is_names {
            end_table(&mut shapes);
        }
        if let Some(last) = row.last() {
            shapes.push(Shape {
                fields: record.len(),
                used: last.column + 1,
                is_names,
                offset: start,
            });
            grid.insert(number, row);
        }
    }
    end_table(&mut shapes);
    if let Some(at) = overlong_at {
        outline.report(format!(
            "line {} has more fields than the lines above it, so its values may be in the wrong columns: \
             put quotes around a value that has the separator in it",
            line(at)
        ));
    }
    let last = text[start..].trim();
    if last.contains('\n') && last.matches('"').count() % 2 == 1 {
        outline.report(format!(
            "line {} opens a quote that is never closed, so the rest is read as one value",
            line(start)
        ));
    }
    grid::read(grid, outline)
}

/// How wide a record is, and where it starts.
struct Shape {
    fields: usize,
    /// The fields up to the last one that has text.
    used: usize,
    is_names: bool,
    offset: usize,
}

/// The first of a table's records that is wider than its header.
fn overlong(table: &[Shape]) -> Option<&Shape> {
    // Titles, and fields such as `Author,Sam`, may stand above a wider header.
    let narrow = table.iter().take_while(|shape| shape.fields <= 2).count();
    let (titles, rest) = table.split_at(narrow);
    let is_wider_table = |header: &Shape| {
        let wide = rest.iter().filter(|shape| shape.fields > 2).count();
        header.is_names && wide > 1 && wide * 2 > rest.len()
    };
    let header = match titles.iter().find(|shape| shape.fields == 2) {
        Some(pair) if !rest.first().is_some_and(is_wider_table) => pair,
        _ => rest.first()?,
    };
    rest.iter().find(|shape| shape.used > header.fields)
}

/// A file that is typed by hand has a space after each separator, which would hide a quote.
fn unspaced(text: &str, separator: u8) -> Cow<'_, str> {
    let is_spaced = |record: StringRecord| {
        record.len() > 1 && record.iter().skip(1).all(|field| field.starts_with(' '))
    };
    if !records(text, separator)
        .take(TITLE_RECORDS)
        .flatten()
        .any(is_spaced)
    {
        return text.into();
    }
    let separator = char::from(separator);
    text.replace(&format!("{separator} \""), &format!("{separator}\""))
        .into()
}

/// Excel's `sep=;` on the first line, and the text after it.
fn declared(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    let (key, value) = first.trim_start_matches('"').split_once('=')?;
    let separator = value.bytes().next().filter(u8::is_ascii_punctuation);
    let separator = separator.or(value.starts_with('\t').then_some(b'\t'))?;
    key.eq_ignore_ascii_case("sep").then_some((separator, rest))
}

/// The separator that most often divides one line as it does the next.
fn separator(text: &str, format: Format) -> u8 {
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let score = |separator: &u8| {
        let sample = records(text, *separator).take(SAMPLE_RECORDS).flatten();
        let widths: Vec<usize> = sample.map(|record| record.len()).collect();
        let even = widths
            .windows(2)
            .filter(|pair| pair[0] > 1 && pair[0] == pair[1])
            .count();
        let divided = widths.iter().filter(|width| **width > 1).count();
        (even + divided, even > 0 || *separator == usual)
    };
    SEPARATORS.into_iter().max_by_key(score).unwrap_or(usual)
}

fn records(text: &str, separator: u8) -> StringRecordsIntoIter<&[u8]> {
    let mut reader = ReaderBuilder::new();
    reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true);
    reader.from_reader(text.as_bytes()).into_records()
}

fn cells(record: &StringRecord) -> Row {
    let filled = record
        .iter()
        .enumerate()
        .filter(|(_, field)| !field.trim().is_empty());
    let cell = |(column, field): (usize, &str)| {
        // `="007"` is how an export keeps Excel from dropping the zeros.
        let shown = field
            .strip_prefix("=\"")
            .and_then(|rest| rest.strip_suffix('"'));
        Cell {
            text: one_line(shown.unwrap_or(field)).into(),
            column,
            width: 1,
            style: Style::Plain,
        }
    };
    filled
        .map(cell)
        .filter(|cell| !cell.text.is_empty())
        .collect()
}
