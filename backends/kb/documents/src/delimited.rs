//! CSV and TSV.

use anyhow::{Context, Result};
use csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};

use crate::Format;
use crate::block::one_line;
use crate::outline::Outline;
use crate::table::grid::{self, Grid};
use crate::table::{Cell, Row, Style};

/// The likeliest to be the separator comes last. A comma is often only part of a number or a name.
const SEPARATORS: [u8; 4] = *b",|;\t";
const SAMPLE_RECORDS: usize = 200;

pub(super) fn read(source: &str, format: Format, outline: &mut Outline) -> Result<()> {
    let (separator, text) = declared(source).unwrap_or_else(|| (separator(source, format), source));
    let line = |at: usize| {
        let record = text[at..].trim_start_matches('\n');
        source[..source.len() - record.len()].matches('\n').count() + 1
    };
    let mut grid = Grid::new();
    let (mut number, mut start) = (0, 0);
    // The number of fields in the header, once a row under it has had as many.
    let (mut width, mut previous) = (None, 0);
    let mut overlong = None;
    for record in records(text, separator) {
        let record = record.context("it is not valid CSV")?;
        start = record
            .position()
            .map_or(0, |position| position.byte() as usize);
        // The reader skips empty lines, but they are what sets two tables apart.
        if text[start..].starts_with('\n') {
            (number, width, previous) = (number + 1, None, 0);
        }
        number += 1;
        let row = cells(&record);
        let Some(last) = row.last() else { continue };
        if width.is_some_and(|width| last.column >= width)
            || width.is_none() && previous > 2 && last.column >= previous
        {
            overlong.get_or_insert(start);
        }
        if record.len() == previous && previous > 1 {
            width.get_or_insert(previous);
        }
        previous = record.len();
        grid.insert(number, row);
    }
    if let Some(at) = overlong {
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
