//! Finds the tables, titles and notes on a sheet or in a CSV file, where only gaps set them apart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::header::{has_style, heads_values, height, is_names, recurs, second_header, titles};
use super::{Row, Style, Table, at, columns, shortened};
use crate::block::Block;
use crate::outline::Outline;

/// Enough of a table to find its header.
const NEAR_ROWS: usize = 20;

/// The rows that have text, by their numbers.
pub(crate) type Grid = BTreeMap<usize, Row>;

pub(crate) fn read(grid: Grid, outline: &mut Outline) -> Result<()> {
    side_by_side(grid)
        .into_iter()
        .try_for_each(|part| read_downwards(part, outline))
}

/// Divides the grid at empty columns. An empty column between the same rows is only a spacer,
/// unless a marked header starts after it.
fn side_by_side(grid: Grid) -> Vec<Grid> {
    let used: BTreeSet<usize> = grid.values().flatten().map(|cell| cell.column).collect();
    let after_gap = |column: &usize| {
        column
            .checked_sub(1)
            .is_none_or(|left| !used.contains(&left))
    };
    let starts: Vec<usize> = used.iter().copied().filter(after_gap).collect();
    let band = |starts: &[usize], column| {
        starts
            .partition_point(|start| *start <= column)
            .saturating_sub(1)
    };
    // For each band of adjacent columns, the rows in which it has several cells.
    let mut rows = vec![Vec::new(); starts.len()];
    for (number, row) in &grid {
        for cells in row.chunk_by(|a, b| band(&starts, a.column) == band(&starts, b.column)) {
            if cells.len() > 1 {
                rows[band(&starts, cells[0].column)].push(*number);
            }
        }
    }
    let mut tables: Vec<_> = starts
        .into_iter()
        .zip(rows)
        .filter(|(_, rows)| rows.len() > 1)
        .collect();
    let is_marked = |column: usize, number: &usize| {
        at(&grid[number], column).is_some_and(|cell| cell.style == Style::Header)
    };
    tables.dedup_by(|right, left| right.1 == left.1 && !is_marked(right.0, &right.1[0]));
    if tables.len() < 2 {
        return vec![grid];
    }
    let starts: Vec<usize> = tables.into_iter().map(|(start, _)| start).collect();
    let mut parts = vec![Grid::new(); starts.len()];
    for (number, row) in grid {
        for cell in row {
            parts[band(&starts, cell.column)]
                .entry(number)
                .or_default()
                .push(cell);
        }
    }
    parts
}

/// The table that is being read, which rows after an empty row may continue.
struct Open {
    table: Table,
    columns: Vec<usize>,
}

fn read_downwards(grid: Grid, outline: &mut Outline) -> Result<()> {
    let mut open: Option<Open> = None;
    // Rows of one cell since the last table. The last run of them may be the next table's title.
    let mut notes: Vec<Vec<Row>> = Vec::new();
    for mut rows in runs(grid) {
        let lone = rows.iter().take_while(|row| row.len() == 1).count();
        notes.extend((lone > 0).then(|| rows.drain(..lone).collect()));
        if rows.is_empty() {
            continue;
        }
        let used = columns(&rows);
        if let Some(open) = &mut open
            && open.is_continued_by(&rows, &used, !notes.is_empty())
        {
            if open.may_end_before(&rows) {
                outline.report(format!(
                    "the row that starts with {:?} is read as data of the table before the empty row: \
                     if it is the header of a new table, put a title above it",
                    shortened(&rows[0][0].text)
                ));
            }
            for mut note in notes.drain(..).flatten() {
                note[0].width = usize::MAX;
                note[0].column = open.columns[0];
                open.table.rows.push(note);
            }
            open.table.rows.append(&mut rows);
            continue;
        }
        // Under a table with the same columns, a title may only divide that table's rows.
        let expects_header = open.as_ref().is_none_or(|open| open.columns != used);
        let mut title = notes.pop().unwrap_or_default().into_iter();
        close(open.take(), std::mem::take(&mut notes), outline)?;
        let table = Table {
            caption: title
                .next()
                .map(|row| row[0].text.to_string())
                .unwrap_or_default(),
            rows: title.chain(rows).collect(),
            expects_header,
        };
        open = Some(Open {
            table,
            columns: used,
        });
    }
    close(open, notes, outline)
}

impl Open {
    fn is_continued_by(&self, rows: &[Row], used: &[usize], titled: bool) -> bool {
        let above = &self.table.rows[..];
        let (first, last) = (&rows[0], &above[above.len() - 1]);
        if !used
            .iter()
            .all(|column| self.columns.binary_search(column).is_ok())
        {
            return false;
        }
        let Some(second) = rows.get(1) else {
            return used.len() > 2 || used == self.columns || !is_names(first);
        };
        if used.len() == 2 && self.columns.len() > 2 {
            return false;
        }
        let stands_out = has_style(first, Style::Strong) && !has_style(second, Style::Strong);
        if stands_out || !is_names(first) {
            return !stands_out;
        }
        if self.has_bold_header() {
            return true;
        }
        !titled
            && used == self.columns
            && !heads_values(first, last)
            && !heads_values(first, second)
    }

    /// Whether rows that continue the table could as well be a header and its data.
    fn may_end_before(&self, rows: &[Row]) -> bool {
        let (top, below) = (self.top(), &rows[1..rows.len().min(NEAR_ROWS)]);
        !below.is_empty()
            && height(top, self.table.expects_header) > 0
            && is_names(&rows[0])
            && !self.has_bold_header()
            && !recurs(&rows[0], top)
            && !recurs(&rows[0], below)
    }

    /// If the sheet's author makes headers bold, plain words are data.
    fn has_bold_header(&self) -> bool {
        let top = self.top();
        height(top, false) > 0 && has_style(&top[0], Style::Strong)
    }

    /// The table's first rows, after its titles.
    fn top(&self) -> &[Row] {
        let rows = &self.table.rows[..self.table.rows.len().min(NEAR_ROWS)];
        &rows[titles(rows)..]
    }
}

fn close(open: Option<Open>, notes: Vec<Vec<Row>>, outline: &mut Outline) -> Result<()> {
    if let Some(open) = open {
        if let Some(row) = second_header(open.top(), open.table.expects_header) {
            outline.report(format!(
                "the row that starts with {:?} is read as data: \
                 if it is the header, put the title above it in one cell",
                shortened(&row[0].text)
            ));
        }
        outline.add(Block::Table(open.table))?;
    }
    notes.into_iter().try_for_each(|rows| {
        outline.add(Block::Table(Table {
            rows,
            ..Table::default()
        }))
    })
}

/// The groups of rows between empty rows.
fn runs(grid: Grid) -> Vec<Vec<Row>> {
    let mut runs: Vec<Vec<Row>> = Vec::new();
    let mut next = None;
    for (number, row) in grid {
        match runs.last_mut() {
            Some(run) if next == Some(number) => run.push(row),
            _ => runs.push(vec![row]),
        }
        next = Some(number + 1);
    }
    runs
}
