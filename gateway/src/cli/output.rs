//! What commands print. `println!` would panic when a reader such as `head` has had enough.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use miette::{IntoDiagnostic, WrapErr};
use serde::Serialize;

use crate::text::printable;

/// Prints `text` and a line end to standard output.
pub(super) fn print(text: impl Display) -> miette::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written
            .into_diagnostic()
            .wrap_err("can't write to standard output"),
    }
}

pub(super) fn print_json(data: &impl Serialize) -> miette::Result<()> {
    print(serde_json::to_string_pretty(data).into_diagnostic()?)
}

/// Tells the person at the terminal, and leaves standard output to the data.
pub(super) fn note(text: impl Display) {
    writeln!(std::io::stderr(), "{text}").ok();
}

/// Columns under their headings, with control characters escaped.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows
        .into_iter()
        .map(|row| row.map(|cell| printable(&cell).to_string()));
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned))
        .chain(rows)
        .collect();
    let mut widths = [0; N];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = widths[column].max(cell.chars().count()).min(200);
    }
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
