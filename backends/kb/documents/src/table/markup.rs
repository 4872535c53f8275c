//! Tables that are written cell by cell, as in HTML, Word and PowerPoint.

use anyhow::{Result, ensure};

use super::{Cell, Row, Style, Table};
use crate::block::{Block, flatten};

/// A cell counts once for each row that it spans.
const MAX_CELLS: usize = 5_000_000;
/// HTML's limit for `colspan`.
const MAX_WIDTH: usize = 1000;

pub(crate) struct MarkupCell {
    pub content: Vec<Block>,
    pub width: usize,
    pub height: usize,
    pub style: Style,
}

impl MarkupCell {
    pub fn of(text: String, style: Style) -> Self {
        Self {
            content: vec![Block::Paragraph(text)],
            width: 1,
            height: 1,
            style,
        }
    }

    fn holds_sections(&self) -> bool {
        self.content.iter().any(|block| match block {
            Block::Heading(..) => self.content.len() > 1,
            Block::Table(_) => true,
            _ => false,
        })
    }
}

/// The table, or the contents of its cells if it only lays out a page.
pub(crate) fn blocks(caption: String, rows: Vec<Vec<MarkupCell>>) -> Result<Vec<Block>> {
    if !is_layout(&rows) {
        return Ok(vec![Block::Table(table(caption, rows)?)]);
    }
    let contents = rows.into_iter().flatten().flat_map(|cell| cell.content);
    let caption = (!caption.is_empty()).then_some(Block::Paragraph(caption));
    Ok(caption.into_iter().chain(contents).collect())
}

fn is_layout(rows: &[Vec<MarkupCell>]) -> bool {
    let cells = || rows.iter().flatten();
    let strong = |cell: &MarkupCell| cell.style > Style::Plain;
    let has_header = cells().any(|cell| cell.style == Style::Header)
        || rows
            .first()
            .is_some_and(|row| row.len() > 1 && row.iter().all(strong));
    rows.iter().all(|row| row.len() <= 1) || !has_header && cells().any(MarkupCell::holds_sections)
}

/// Gives each cell its column, which depends on the cells that reach down from earlier rows.
pub(crate) fn table(caption: String, source: Vec<Vec<MarkupCell>>) -> Result<Table> {
    let mut rows: Vec<Row> = Vec::new();
    // Each with the number of rows that it still covers.
    let mut reaching: Vec<(Cell, usize)> = Vec::new();
    let mut count = 0;
    for cells in source {
        let mut above = std::mem::take(&mut reaching).into_iter().peekable();
        let mut column = 0;
        for cell in cells {
            while let Some(taken) = above.next_if(|(above, _)| above.column <= column) {
                column = column.max(taken.0.end());
                reaching.push(taken);
            }
            let placed = Cell {
                text: flatten(cell.content)?.into(),
                column,
                width: cell.width.clamp(1, MAX_WIDTH),
                style: cell.style,
            };
            column = placed.end();
            reaching.push((placed, cell.height.max(1)));
        }
        reaching.extend(above);
        count += reaching.len();
        ensure!(
            count <= MAX_CELLS,
            "it has a table of over {MAX_CELLS} cells"
        );
        let filled = reaching.iter().filter(|(cell, _)| !cell.text.is_empty());
        let row: Row = filled.map(|(cell, _)| cell.clone()).collect();
        rows.extend((!row.is_empty()).then_some(row));
        reaching.retain_mut(|(_, height)| {
            *height -= 1;
            *height > 0
        });
    }
    Ok(Table {
        caption,
        rows,
        expects_header: false,
    })
}
