//! AsciiDoc. Passages quote the source, less its comments and with tables written as rows.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::block::Block;
use crate::front_matter::tags;
use crate::outline::Outline;
use crate::table::Style;
use crate::table::markup::{self, MarkupCell};

/// The bar that starts a cell, after its spans, alignment and style, as in `2.3+^h|`.
static CELL: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?:(?:^|\s)(?:(?<copies>\d+)\*|(?<width>\d+)?(?:\.(?<height>\d+))?\+)?[<^>]?(?:\.[<^>])?[adehlms]?)?\|",
    )
});
const MAX_COPIES: usize = 64;

pub(super) fn read(source: &str, outline: &mut Outline) -> Result<()> {
    let lines: Vec<&str> = source.lines().map(str::trim_end).collect();
    let mut rest = &lines[..];
    // The line in brackets, if any, that describes the next block.
    let mut attributes = "";
    while let [line, below @ ..] = rest {
        let mut used = 1;
        let commented = attributes == "[comment]";
        if let Some(end) = closing_delimiter(line, commented) {
            let body = &below[..below.iter().take_while(|line| **line != end).count()];
            used = rest.len().min(body.len() + 2);
            if line.starts_with('|') && !commented {
                outline.add(table(body, attributes)?)?;
            } else if !line.starts_with('/') && !commented {
                outline.lines(&rest[..used].join("\n"), "");
            }
        } else if commented {
            used = rest
                .iter()
                .take_while(|line| !line.is_empty())
                .count()
                .max(1);
        } else if line.starts_with('[')
            && line.ends_with(']')
            && below.first().is_some_and(|next| !next.is_empty())
        {
            (attributes, rest) = (line, below);
            if line[1..].starts_with(char::is_uppercase) {
                // `[WARNING]` is shown, as the block's label.
                outline.prose(&[line, "\n"].concat());
            }
            continue;
        } else if let Some((level, title)) = heading(line) {
            outline.heading(level, title)?;
        } else if let Some(description) = line.strip_prefix(":description:") {
            outline.describe("description", description.trim());
        } else if let Some(keywords) = line.strip_prefix(":keywords:") {
            outline.describe("tags", tags(keywords));
        } else if !is_comment(line) {
            outline.prose(&[line, "\n"].concat());
        }
        // A block's title may stand between the block and its attributes.
        if used > 1 || !line.starts_with('.') {
            attributes = "";
        }
        rest = &rest[used..];
    }
    Ok(())
}

/// The line that ends the comment, listing or table that this line starts.
fn closing_delimiter(line: &str, commented: bool) -> Option<&str> {
    let repeats = |mark| line.len() >= 4 && line.chars().all(|c| c == mark);
    if line.starts_with("```") {
        return Some("```");
    }
    let table = line
        .strip_prefix("|===")
        .is_some_and(|rest| rest.chars().all(|c| c == '='));
    (table || ['/', '-', '.', '+'].into_iter().any(repeats) || commented && line == "--")
        .then_some(line)
}

fn is_comment(line: &str) -> bool {
    line.starts_with("//") && !line.starts_with("///")
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let (marks, title) = line.split_once(' ')?;
    let marked = marks.chars().all(|c| c == '=') || marks.chars().all(|c| c == '#');
    (marked && (1..=6).contains(&marks.len())).then(|| (marks.len(), title.trim_end_matches(" =")))
}

fn table(lines: &[&str], attributes: &str) -> Result<Block> {
    let lines: Vec<&str> = lines
        .iter()
        .copied()
        .filter(|line| !is_comment(line))
        .collect();
    let first = lines.iter().find(|line| !line.is_empty()).unwrap_or(&"");
    let columns = match declared_columns(attributes) {
        Some(columns) => columns,
        None => cells(first)?.iter().map(|cell| cell.width).sum(),
    };
    let implied = lines.get(1) == Some(&"") && !attributes.contains("noheader");
    let has_header = implied || attributes.replace("noheader", "").contains("header");
    let cells = cells(&lines.join("\n"))?;
    if cells.is_empty() {
        // The cells have another separator.
        return Ok(Block::Code(lines.join("\n")));
    }
    let mut rows: Vec<Vec<MarkupCell>> = vec![Vec::new()];
    // The width and the last row of each cell that is in the current row.
    let mut covering: Vec<(usize, usize)> = Vec::new();
    let mut filled = 0;
    for mut cell in cells {
        if filled >= columns {
            rows.push(Vec::new());
            covering.retain(|(_, last)| *last >= rows.len());
            filled = covering.iter().map(|(width, _)| width).sum();
        }
        if has_header && rows.len() == 1 {
            cell.style = Style::Header;
        }
        filled += cell.width;
        covering.push((cell.width, rows.len() + cell.height - 1));
        if let Some(row) = rows.last_mut() {
            row.push(cell);
        }
    }
    Ok(Block::Table(markup::table(String::new(), rows)?))
}

/// From `cols="1,2"`, `cols="3*"` or `cols=3`.
fn declared_columns(attributes: &str) -> Option<usize> {
    let (_, value) = attributes.split_once("cols=")?;
    let list = match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => value.split([',', ']']).next()?,
    };
    let count = |column: &str| {
        column
            .split_once('*')
            .and_then(|(n, _)| n.trim().parse::<u16>().ok())
    };
    let columns = list
        .split([',', ';'])
        .map(|column| usize::from(count(column).unwrap_or(1)));
    Some(list.parse().unwrap_or(columns.sum()))
}

fn cells(text: &str) -> Result<Vec<MarkupCell>> {
    let bars = CELL.as_ref().map_err(Clone::clone)?.captures_iter(text);
    let mut bars = bars
        .filter(|bar| !text[..bar.get_match().end()].ends_with("\\|"))
        .peekable();
    let mut cells = Vec::new();
    while let Some(bar) = bars.next() {
        let end = bars
            .peek()
            .map_or(text.len(), |next| next.get_match().start());
        let content = text[bar.get_match().end()..end].replace("\\|", "|");
        let number = |name| {
            let number = bar
                .name(name)
                .and_then(|digits| digits.as_str().parse::<u16>().ok());
            usize::from(number.unwrap_or(1).max(1))
        };
        cells.extend((0..number("copies").min(MAX_COPIES)).map(|_| MarkupCell {
            width: number("width"),
            height: number("height"),
            ..MarkupCell::of(content.clone(), Style::Plain)
        }));
    }
    Ok(cells)
}
