//! Which of a table's first rows are titles, and which name its columns.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{Cell, Row, Style, at};

const MAX_HEADER_ROWS: usize = 5;
/// Enough rows to tell what a column holds.
const SAMPLE_ROWS: usize = 50;
/// Beside a key, one of these names the column. It is not the key's value.
const SECOND_COLUMN_NAMES: [&str; 8] = [
    "answer",
    "definition",
    "description",
    "meaning",
    "value",
    "回答",
    "答案",
    "说明",
];

/// How many rows stand above the table proper, such as a title and `Exported on: | 1 May`.
pub(super) fn titles(rows: &[Row]) -> usize {
    let mut widths: Vec<usize> = rows.iter().take(SAMPLE_ROWS).map(Vec::len).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len() * 2 / 3).copied().unwrap_or(0);
    let left = rows.iter().map(|row| row[0].column).min();
    let is_title = |row: &&Row| match &row[..] {
        [only] => only.style != Style::Header || Some(only.column) == left,
        [key, value] if is_field(row) && !names_years(row) => {
            usual > 4 || usual > 2 && (key.text.ends_with([':', '：']) || is_value(value))
        }
        _ => false,
    };
    let plain_titles = rows.iter().take_while(is_title).count();
    // Any fields are titles if a header for the widest rows follows them.
    let rest = &rows[plain_titles..];
    let fields = rest
        .iter()
        .take_while(|row| row.len() == 1 || is_field(row) && !names_years(row))
        .count();
    match &rest[fields..] {
        [names, row, ..]
            if Some(&names.len()) == widths.last()
                && is_names(names)
                && heads_values(names, row) =>
        {
            plain_titles + fields
        }
        _ => plain_titles,
    }
}

/// Whether the row may be a key and its value.
fn is_field(row: &[Cell]) -> bool {
    matches!(row, [key, value] if key.width == 1 && value.width == 1 && value.style == Style::Plain)
}

/// How many rows name the columns. It is 0 unless the header is clear and has rows under it.
pub(super) fn height(rows: &[Row], expected: bool) -> usize {
    let [first, body @ ..] = rows else { return 0 };
    let body = &body[..body.len().min(SAMPLE_ROWS)];
    let marked = |row: &&Row| has_style(row, Style::Header) && row.len() > 1;
    let marked =
        usize::from(has_style(first, Style::Header)) * (1 + body.iter().take_while(marked).count());
    if (1..rows.len()).contains(&marked) && marked <= MAX_HEADER_ROWS {
        let ends_header = |count: &usize| !reaches(&rows[count - 1], &rows[*count]);
        let marked = (2..=marked).rev().find(ends_header).unwrap_or(1);
        let subdivided = rows[marked - 1..].first_chunk().is_some_and(subdivides);
        return marked + usize::from(subdivided);
    }
    // A bold row with numbers in it may be a total.
    let stands_out = has_style(first, Style::Strong)
        && body.iter().any(|row| !has_style(row, Style::Strong))
        && (expected || is_names(first));
    if body.is_empty() || !(stands_out || reads_as_names(first, body, expected)) {
        return 0;
    }
    let continues = |three: &&[Row; 3]| groups(three) || subdivides(three);
    let levels = rows.array_windows().take(MAX_HEADER_ROWS - 1);
    1 + levels.take_while(continues).count()
}

/// Whether a first row that looks like the others is a header, by its words and theirs.
fn reads_as_names(first: &[Cell], body: &[Row], expected: bool) -> bool {
    let last = &first[first.len() - 1];
    let overhangs = |row: &&Row| {
        row[0].column == first[0].column && row.get(2).is_some_and(|cell| cell.column >= last.end())
    };
    let names_columns = if first.len() > 2 {
        true
    } else if body.iter().any(|row| row.len() > 2) {
        // Two cells above rows of more may be a title.
        body.iter().filter(overhangs).count() * 2 < body.len()
    } else {
        // Two plain columns are as likely to be keys and values.
        SECOND_COLUMN_NAMES.contains(&&*last.text.to_lowercase())
            || expected && first.iter().any(|name| heads_one_kind(name, body))
    };
    let starts_with_key = first[0].style > last.style;
    names_columns
        && !starts_with_key
        && (is_names(first) || names_years(first))
        && !recurs(first, body)
        && (expected
            || body.iter().any(|row| heads_values(first, row)) && !may_be_form(first, body))
}

/// Whether the rows may be `label, value, label, value`: numbers are only in the values' places,
/// and no column is a long run of them.
fn may_be_form(first: &[Cell], body: &[Row]) -> bool {
    let in_value_place = |row: &Row| row.iter().step_by(2).all(|cell| !is_value(cell));
    let has_only_values = |name: &Cell| {
        body.iter()
            .all(|row| at(row, name.column).is_none_or(is_value))
    };
    first.len() > 2
        && first.len().is_multiple_of(2)
        && body.iter().all(in_value_place)
        && (body.len() < 4 || !first.iter().any(has_only_values))
}

/// The row under a plain header, if it is all words and stands above a column of numbers. The
/// header may then be a title that fills every column.
pub(super) fn second_header(rows: &[Row], expected: bool) -> Option<&Row> {
    let [first, second, body @ ..] = rows else {
        return None;
    };
    let heads_numbers = |name: &Cell| {
        body.iter()
            .all(|row| at(row, name.column).is_some_and(is_value))
    };
    let is_doubtful = !body.is_empty()
        && height(rows, expected) == 1
        && !has_style(first, Style::Header)
        && second.len() >= first.len()
        && is_names(second)
        && second.iter().any(heads_numbers);
    is_doubtful.then_some(second)
}

/// Whether the first of these rows, from the middle of a table, is a new header for the others.
pub(super) fn starts_again(rows: &[Row]) -> bool {
    let [row, next, ..] = rows else { return false };
    row.len() > 1 && has_style(row, Style::Header) && is_names(row) && !reaches(row, next)
}

/// Whether a cell spans both rows. A header cell that reaches into the data names its rows.
fn reaches(upper: &[Cell], lower: &[Cell]) -> bool {
    let spans = |cell: &Cell| {
        at(upper, cell.column).is_some_and(|above| Rc::ptr_eq(&above.text, &cell.text))
    };
    lower.iter().any(spans)
}

pub(super) fn has_style(row: &[Cell], least: Style) -> bool {
    row.iter().all(|cell| cell.style >= least)
}

pub(crate) fn is_names(row: &[Cell]) -> bool {
    !row.iter().any(is_value)
}

/// Whether `names` has words in a column where `row` has a value.
pub(super) fn heads_values(names: &[Cell], row: &[Cell]) -> bool {
    let named = |value: &Cell| at(names, value.column).is_some_and(|name| !is_value(name));
    row.iter().filter(|cell| is_value(cell)).any(named)
}

/// Whether the name is above mostly questions or only bare values, and is not one itself.
fn heads_one_kind(name: &Cell, rows: &[Row]) -> bool {
    let asks = |cell: &&Cell| cell.text.ends_with(['?', '？']);
    let is_bare = |cell: &Cell| is_value(cell) && !cell.text.contains(' ');
    let below = || {
        rows.iter()
            .flatten()
            .filter(|cell| cell.column == name.column)
    };
    let count = below().count();
    count > 1 && !asks(&name) && (below().filter(asks).count() * 2 > count || below().all(is_bare))
}

/// Whether `upper` names groups of columns, as `2024` does above `Plan` and `Actual`.
fn groups([upper, lower, next]: &[Row; 3]) -> bool {
    let merged = upper.iter().any(|cell| cell.width > 1);
    let gaps = upper.windows(2).any(|pair| pair[0].end() < pair[1].column);
    let strong = has_style(lower, Style::Strong) && !has_style(next, Style::Strong);
    (merged || gaps) && lower.len() > 1 && (strong || is_names(lower) && heads_values(lower, next))
}

/// Whether `lower` has names under a merged cell of `upper`, and no name of its own in the corner.
fn subdivides([upper, lower, next]: &[Row; 3]) -> bool {
    let corner = Rc::ptr_eq(&upper[0].text, &lower[0].text)
        || next[0].column < upper[0].column.min(lower[0].column);
    corner && upper.iter().any(|cell| cell.width > 1) && is_names(lower)
}

/// The header, with each group's name above all of its columns. CSV can't merge cells, so it has
/// that name only above the first, as in `Revenue,,Cost,` above `Plan,Actual,Plan,Actual`.
pub(super) fn spread(header: &[Row]) -> Vec<Row> {
    let mut header = header.to_vec();
    let Some((names, groups)) = header.split_last_mut() else {
        return header;
    };
    let distinct: HashSet<_> = names.iter().map(|name| &name.text).collect();
    for row in groups {
        if distinct.len() < names.len() && row.iter().all(|group| group.width == 1) {
            let mut end = usize::MAX;
            for group in row.iter_mut().rev() {
                (group.width, end) = (end - group.column, group.column);
            }
        }
    }
    header
}

/// Whether the only numbers in the row are years, one after another.
fn names_years(row: &[Cell]) -> bool {
    let year = |cell: &Cell| {
        cell.text
            .parse()
            .ok()
            .filter(|year| (1900..2100).contains(year))
    };
    let years: Option<Vec<u16>> = row.iter().filter(|cell| is_value(cell)).map(year).collect();
    years.is_some_and(|years| {
        years.len() > 1 && years.array_windows().all(|[a, b]| a.abs_diff(*b) == 1)
    })
}

/// A column's name is not also one of its values, unless the whole header is repeated.
pub(super) fn recurs(names: &[Cell], rows: &[Row]) -> bool {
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
