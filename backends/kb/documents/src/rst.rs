//! reStructuredText. Passages quote the source, less its comments.

use anyhow::Result;

use crate::block::Block;
use crate::outline::Outline;
use crate::table::Style;
use crate::table::markup::{self, MarkupCell};

const LITERAL_DIRECTIVES: [&str; 6] = [
    "code",
    "code-block",
    "csv-table",
    "math",
    "parsed-literal",
    "sourcecode",
];

pub(super) fn read(source: &str, outline: &mut Outline) -> Result<()> {
    let lines: Vec<&str> = source.lines().map(str::trim_end).collect();
    // A title's level is the order in which its kind of adornment first appears.
    let mut adornments = Vec::new();
    let mut rest = &lines[..];
    let mut after_gap = true;
    while let [line, below @ ..] = rest {
        let mut used = 1;
        let explicit = line.trim_start().strip_prefix("..");
        if let Some((text, adornment, length)) = title(rest).filter(|_| after_gap) {
            if !adornments.contains(&adornment) {
                adornments.push(adornment);
            }
            let outer = adornments.iter().take_while(|known| **known != adornment);
            outline.heading(outer.count() + 1, text)?;
            rest = &rest[length..];
            continue;
        } else if let Some(markup) = explicit.filter(|it| it.is_empty() || it.starts_with(' ')) {
            let body = indented(below, indent(line));
            let directive = markup.split_once("::").map(|(name, _)| name.trim());
            let directive = directive.filter(|name| !name.contains(' '));
            if directive == Some("list-table") {
                let caption = markup.split_once("::").unwrap_or_default().1.trim();
                outline.add(list_table(caption, body)?)?;
                used += body.len();
            } else if directive.is_some_and(|name| LITERAL_DIRECTIVES.contains(&name)) {
                used += body.len();
                outline.lines(&rest[..used].join("\n"), "");
            } else if directive.is_some() || markup.trim_start().starts_with(['[', '_', '|']) {
                outline.prose(&[line, "\n"].concat());
            } else if !markup.is_empty() || below.first().is_some_and(|next| !next.is_empty()) {
                // A comment. An empty one only ends what came before it.
                used += body.len();
            }
        } else if after_gap && is_border(line) {
            used = rest.iter().take_while(|line| !line.is_empty()).count();
            let rule = below[..used - 1]
                .iter()
                .position(|line| is_border(line) && line.contains('='));
            let header = rule.filter(|at| at + 2 < used).map_or(0, |at| at + 2);
            outline.lines(&rest[..used].join("\n"), &rest[..header].join("\n"));
        } else {
            outline.prose(&[line, "\n"].concat());
            if line.ends_with("::") && below.first() == Some(&"") {
                used += indented(below, indent(line)).len();
                outline.lines(&rest[1..used].join("\n"), "");
            }
        }
        after_gap = line.is_empty() || explicit.is_some();
        rest = &rest[used..];
    }
    Ok(())
}

/// The title that these lines start with, its adornment, and how many lines it takes.
fn title<'a>(lines: &[&'a str]) -> Option<(&'a str, (char, bool), usize)> {
    let adornment = |line: &str, text: &str| {
        let mark = line.chars().next().filter(char::is_ascii_punctuation)?;
        let long = line.len() >= text.trim().chars().count().min(4);
        (long && !text.is_empty() && line.chars().all(|c| c == mark)).then_some(mark)
    };
    match lines {
        [over, text, under, ..] if over == under && adornment(over, text).is_some() => {
            Some((text, (adornment(over, text)?, true), 3))
        }
        [text, under, ..] if indent(text) == 0 => Some((text, (adornment(under, text)?, false), 2)),
        _ => None,
    }
}

/// The top of a grid table or of a simple table, or the rule under its header.
fn is_border(line: &str) -> bool {
    let line = line.trim_start();
    let grid = line.starts_with("+-") || line.starts_with("+=");
    (grid || line.contains("= ")) && line.chars().all(|c| "+-= ".contains(c))
}

fn list_table(caption: &str, lines: &[&str]) -> Result<Block> {
    let mut header_rows = 0;
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut cell_indent = 0;
    for line in lines {
        let mut text = line.trim_start();
        if let Some(count) = text.strip_prefix(":header-rows:") {
            header_rows = count.trim().parse().unwrap_or(0);
        }
        let mut depth = indent(line);
        if let Some(first) = text
            .strip_prefix('*')
            .filter(|_| rows.is_empty() || depth < cell_indent)
        {
            text = first.trim_start();
            depth = if text.is_empty() {
                depth + 2
            } else {
                line.len() - text.len()
            };
            cell_indent = depth;
            rows.push(Vec::new());
        }
        let Some(row) = rows.last_mut() else { continue };
        match (text.strip_prefix('-'), row.last_mut()) {
            (Some(cell), _) if depth <= cell_indent => row.push(cell.to_owned()),
            (_, Some(cell)) => cell.extend([" ", text]),
            _ => row.push(text.to_owned()),
        }
    }
    let cells = |(index, row): (usize, Vec<String>)| {
        let style = if index < header_rows {
            Style::Header
        } else {
            Style::Plain
        };
        row.into_iter()
            .map(|text| MarkupCell::of(text, style))
            .collect()
    };
    let rows = rows.into_iter().enumerate().map(cells).collect();
    Ok(Block::Table(markup::table(caption.to_owned(), rows)?))
}

/// The first lines that are indented more than `outer`, with the empty lines between them.
fn indented<'a>(lines: &'a [&'a str], outer: usize) -> &'a [&'a str] {
    let inside = lines
        .iter()
        .take_while(|line| line.is_empty() || indent(line) > outer);
    let last = lines[..inside.count()]
        .iter()
        .rposition(|line| !line.is_empty());
    &lines[..last.map_or(0, |at| at + 1)]
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
