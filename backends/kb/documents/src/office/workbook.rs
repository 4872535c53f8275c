//! The sheets of an Excel workbook, as grids of the text that their cells show.

use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use office_oxide::DocumentFormat;
use office_oxide::core::opc::{OpcReader, PartName};
use office_oxide::xlsx::{self, CellRef, CellValue, SheetState, Worksheet, XlsxDocument};

use super::numbers::Numbers;
use super::{describe, open, report_loss};
use crate::block::{Block, one_line};
use crate::outline::{MAX_TABLE_BYTES, Outline, Place};
use crate::table::grid::{self, Grid};
use crate::table::{Cell, Style, at};

/// The first and the last cell of a rectangle, each as its row and its column.
type Area = [(usize, usize); 2];

struct Reader<'a> {
    workbook: &'a XlsxDocument,
    numbers: Numbers<'a>,
    awaits_calculation: bool,
    /// Any number of cells may share one long text.
    bytes: usize,
}

pub(crate) fn read(bytes: Vec<u8>, outline: &mut Outline) -> Result<()> {
    let bytes: Arc<[u8]> = bytes.into();
    let file = open(bytes.clone(), DocumentFormat::Xlsx)?;
    let workbook = file.as_xlsx().context("it is not a workbook")?;
    let unread = workbook.unreadable_sheets.iter();
    for (part, error) in unread.chain(&workbook.unreadable_parts) {
        report_loss(&format!("{part}: {error}"), outline);
    }
    let mut reader = Reader {
        workbook,
        numbers: Numbers::of(workbook),
        awaits_calculation: awaits_calculation(&bytes),
        bytes: 0,
    };
    for sheet in &workbook.worksheets {
        if sheet.state == SheetState::Visible {
            reader.sheet(sheet, outline)?;
        }
    }
    describe(workbook.core_properties.as_ref(), outline);
    Ok(())
}

impl Reader<'_> {
    fn sheet(&mut self, sheet: &Worksheet, outline: &mut Outline) -> Result<()> {
        if let Some(damage) = &sheet.damage {
            report_loss(&format!("{}: {damage}", sheet.name), outline);
        }
        let mut grid = self.cells(sheet, outline)?;
        mark_headers(sheet, &mut grid);
        let merged = sheet.merged_cells.iter().filter_map(|range| area(range));
        merge(&mut grid, merged);
        if grid.is_empty() && sheet.text_shapes.is_empty() {
            return Ok(());
        }
        outline.turn_to(Place::Sheet(sheet.name.clone()))?;
        outline.heading(1, &sheet.name)?;
        grid::read(grid, outline)?;
        let mut text_boxes = sheet.text_shapes.iter();
        text_boxes.try_for_each(|shape| outline.add(Block::Paragraph(shape.text.clone())))
    }

    fn cells(&mut self, sheet: &Worksheet, outline: &mut Outline) -> Result<Grid> {
        let mut grid = Grid::new();
        let mut uncalculated = Vec::new();
        for cell in sheet.rows.iter().flat_map(|row| &row.cells) {
            if let CellValue::SharedString(index) = cell.value {
                // Without its texts, a sheet's numbers would have no names.
                let text = self.workbook.shared_strings.get(index);
                text.context("it is damaged: the text of its cells is missing")?;
            }
            let Some(text) = self.shown(cell) else {
                uncalculated.push(&cell.reference);
                continue;
            };
            self.bytes += text.len();
            ensure!(
                self.bytes <= MAX_TABLE_BYTES,
                "its cells have over {} MiB of text",
                MAX_TABLE_BYTES >> 20
            );
            put(
                &mut grid,
                position(&cell.reference),
                &text,
                style(self.workbook, cell),
            );
        }
        if let Some(first) = uncalculated.first() {
            outline.report(format!(
                "sheet {:?} has formulas with no saved result ({}, from {first}): \
                 open it in a spreadsheet program, recalculate and save it",
                sheet.name,
                uncalculated.len()
            ));
        }
        for row in grid.values_mut() {
            row.sort_by_key(|cell| cell.column);
        }
        Ok(grid)
    }

    /// `None` for a formula whose result was not saved.
    fn shown(&mut self, cell: &xlsx::Cell) -> Option<String> {
        let is_formula = cell.formula().is_some();
        let number = match cell.value {
            CellValue::Empty if is_formula => return None,
            CellValue::Number(0.0) if is_formula && self.awaits_calculation => return None,
            CellValue::String(ref text)
                if text.is_empty() && is_formula && self.awaits_calculation =>
            {
                return None;
            }
            CellValue::Number(number) => self.numbers.show(number, cell.style_index.unwrap_or(0)),
            _ => None,
        };
        let text = number.unwrap_or_else(|| self.workbook.format_cell_value(cell));
        let is_struck = font(self.workbook, cell).is_some_and(|font| font.strike);
        Some(match is_struck && !text.trim().is_empty() {
            true => format!("~~{}~~", text.trim()),
            false => text,
        })
    }
}

/// A library that can't calculate saves 0 or nothing as each formula's result, and asks Excel to calculate.
fn awaits_calculation(bytes: &[u8]) -> bool {
    let part = || {
        let name = PartName::new("/xl/workbook.xml").ok()?;
        let xml = OpcReader::new(Cursor::new(bytes))
            .ok()?
            .read_part(&name)
            .ok()?;
        String::from_utf8(xml).ok()
    };
    part().is_some_and(|xml| xml.contains(r#"fullCalcOnLoad="1""#))
}

fn font<'a>(workbook: &'a XlsxDocument, cell: &xlsx::Cell) -> Option<&'a xlsx::styles::Font> {
    workbook.styles.as_ref()?.font_for(cell.style_index?)
}

fn style(workbook: &XlsxDocument, cell: &xlsx::Cell) -> Style {
    if font(workbook, cell).is_some_and(|font| font.bold) {
        Style::Strong
    } else {
        Style::Plain
    }
}

fn put(grid: &mut Grid, (row, column): (usize, usize), text: &str, style: Style) {
    let text = one_line(text);
    if !text.is_empty() {
        grid.entry(row).or_default().push(Cell {
            text: text.into(),
            column,
            width: 1,
            style,
        });
    }
}

/// A range that is formatted as a table says where its header is.
fn mark_headers(sheet: &Worksheet, grid: &mut Grid) {
    let headed = sheet
        .tables
        .iter()
        .filter(|table| table.header_row_count > 0);
    for [(top, left), (_, right)] in headed.filter_map(|table| area(&table.range)) {
        let row = grid.get_mut(&top).into_iter().flatten();
        row.filter(|cell| (left..=right).contains(&cell.column))
            .for_each(|cell| cell.style = Style::Header);
    }
}

/// Widens each merged cell, and repeats it in the rows below that have text of their own.
fn merge(grid: &mut Grid, areas: impl Iterator<Item = Area>) {
    for [(top, left), (bottom, right)] in areas.filter(|[a, b]| a.0 <= b.0 && a.1 <= b.1) {
        let Some(first) = grid.get(&top).and_then(|row| at(row, left)) else {
            continue;
        };
        let merged = Cell {
            width: right - left + 1,
            ..first.clone()
        };
        for (_, row) in grid.range_mut(top..=bottom) {
            let start = row.partition_point(|cell| cell.column < left);
            let end = row.partition_point(|cell| cell.column <= right);
            row.splice(start..end, [merged.clone()]);
        }
    }
}

/// From a range such as `A1:C2`.
fn area(range: &str) -> Option<Area> {
    let (first, last) = range.split_once(':')?;
    Some([
        position(&CellRef::parse(first)?),
        position(&CellRef::parse(last)?),
    ])
}

fn position(cell: &CellRef) -> (usize, usize) {
    (cell.row as usize, cell.col as usize)
}
