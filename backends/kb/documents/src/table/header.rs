//! Which of a table's first rows are titles, and which name its columns.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Cell, Row, Style};

const MAX_HEADER_ROWS: usize = 5;
/// Enough rows to tell what a column holds.
const SAMPLE_ROWS: usize = 50;

/// How many rows stand above the table proper, such as a title and `Exported on: | 1 May`.
pub(super) fn titles(rows: &[Row]) -> usize {
    let mut widths: Vec<usize> = rows.iter().take(SAMPLE_ROWS).map(Vec::len).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len() * 2 / 3).copied().unwrap_or(0);
    let left = rows.iter().map(|row| row[0].column).min();
    let is_title = |row: &&Row| match &row[..] {
        [only] => only.style != Style::Header || Some(only.column) == left,
        [key, value] if key.width == 1 && value.width == 1 && value.style == Style::Plain => {
            usual > 4 || usual > 2 && (key.text.ends_with([':', '：']) || is_value(value))
        }
        _ => false,
    };
    rows.iter().take_while(is_title).count()
}

/// How many rows name the columns. It is 0 unless the header is clear and has rows under it.
pub(super) fn height(rows: &[Row], expected: bool) -> usize {
    let [first, body @ ..] = rows else { return 0 };
    let body = &body[..body.len().min(SAMPLE_ROWS)];
    let marked = |row: &&Row| has_style(row, Style::Header) && row.len() > 1;
    let marked =
        usize::from(has_style(first, Style::Header)) * (1 + body.iter().take_while(marked).count());
    if (1..rows.len()).contains(&marked) && marked <= MAX_HEADER_ROWS {
        return marked;
    }
    let stands_out =
        has_style(first, Style::Strong) && body.iter().any(|row| !has_style(row, Style::Strong));
    // Two plain columns are as likely to be keys and values, and so is a row with one bold cell.
    let wide = body.iter().any(|row| row.len() > 2);
    let keyed = first[0].style > first[first.len() - 1].style;
    let reads_as_names = wide
        && !keyed
        && is_names(first)
        && !recurs(first, body)
        && (expected || body.iter().any(|row| heads_values(first, row)));
    if body.is_empty() || !(stands_out || reads_as_names) {
        return 0;
    }
    let continues = |three: &&[Row]| groups(&three[0], &three[1], &three[2]);
    1 + rows
        .windows(3)
        .take(MAX_HEADER_ROWS - 1)
        .take_while(continues)
        .count()
}

/// Whether a row in the middle of a table is a new header for the rows under it.
pub(super) fn starts_again(row: &[Cell]) -> bool {
    row.len() > 1 && has_style(row, Style::Header) && is_names(row)
}

pub(super) fn has_style(row: &[Cell], least: Style) -> bool {
    row.iter().all(|cell| cell.style >= least)
}

pub(super) fn is_names(row: &[Cell]) -> bool {
    !row.iter().any(is_value)
}

/// Whether `names` has words in a column where `row` has a value.
pub(super) fn heads_values(names: &[Cell], row: &[Cell]) -> bool {
    let named = |value: &Cell| {
        let above = names.binary_search_by_key(&value.column, |name| name.column);
        above.is_ok_and(|index| !is_value(&names[index]))
    };
    row.iter().filter(|cell| is_value(cell)).any(named)
}

/// Whether `upper` names groups of columns, as `2024` does above `Plan` and `Actual`.
fn groups(upper: &[Cell], lower: &[Cell], next: &[Cell]) -> bool {
    let merged = upper.iter().any(|cell| cell.width > 1);
    let gaps = upper.windows(2).any(|pair| pair[0].end() < pair[1].column);
    let strong = has_style(lower, Style::Strong) && !has_style(next, Style::Strong);
    (merged || gaps) && lower.len() > 1 && (strong || is_names(lower) && heads_values(lower, next))
}

/// A column's name is not also one of its values, unless the whole header is repeated.
fn recurs(names: &[Cell], rows: &[Row]) -> bool {
    let names: HashMap<_, _> = names.iter().map(|name| (name.column, &name.text)).collect();
    // A cell that is merged downwards shares its text, and is not a second cell.
    let repeats = |cell: &&Cell| {
        let name = names.get(&cell.column);
        name.is_some_and(|name| **name == cell.text && !Rc::ptr_eq(name, &cell.text))
    };
    rows.iter()
        .any(|row| (1..row.len()).contains(&row.iter().filter(repeats).count()))
}

/// A number, an amount, a date or an address, none of which is likely to name a column.
fn is_value(cell: &Cell) -> bool {
    let text = &*cell.text;
    let number = text.contains(|c: char| c.is_ascii_digit())
        && !text.starts_with(char::is_alphabetic)
        && text.chars().filter(|c| c.is_alphabetic()).nth(3).is_none();
    number
        || !text.contains(' ') && (text.contains("://") || text.contains('@') && text.contains('.'))
}
