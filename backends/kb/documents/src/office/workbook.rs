//! The sheets of an Excel workbook, as grids of the text that their cells show.

use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Result, ensure};
use office_oxide::DocumentFormat;
use office_oxide::core::opc::{OpcReader, PartName};
use office_oxide::xls::XlsDocument;
use office_oxide::xlsx::{self, CellRef, CellValue, SheetState, Worksheet, XlsxDocument};

use super::numbers::Numbers;
use super::{COMPOUND_FILE, describe, open, report_loss};
use crate::block::{Block, one_line};
use crate::outline::{MAX_TABLE_BYTES, Outline, Place};
use crate::table::grid::{self, Grid};
use crate::table::{Cell, Style};

/// The first and the last cell of a rectangle, each as its row and its column.
type Area = [(usize, usize); 2];

pub(crate) fn read(bytes: Vec<u8>, outline: &mut Outline) -> Result<()> {
    let bytes: Arc<[u8]> = bytes.into();
    // Exports often have one kind of workbook under the other's extension.
    let format = if bytes.starts_with(COMPOUND_FILE) {
        DocumentFormat::Xls
    } else {
        DocumentFormat::Xlsx
    };
    let file = open(bytes.clone(), format)?;
    if let Some(workbook) = file.as_xls() {
        read_xls(workbook, outline)?;
    } else if let Some(workbook) = file.as_xlsx() {
        read_xlsx(workbook, awaits_calculation(&bytes), outline)?;
    }
    Ok(())
}

fn read_xlsx(
    workbook: &XlsxDocument,
    awaits_calculation: bool,
    outline: &mut Outline,
) -> Result<()> {
    for (part, error) in workbook
        .unreadable_sheets
        .iter()
        .chain(&workbook.unreadable_parts)
    {
        report_loss(&format!("{part}: {error}"), outline);
    }
    let mut numbers = Numbers::of(workbook);
    let mut bytes = 0;
    for sheet in workbook
        .worksheets
        .iter()
        .filter(|sheet| sheet.state == SheetState::Visible)
    {
        if let Some(damage) = &sheet.damage {
            report_loss(&format!("{}: {damage}", sheet.name), outline);
        }
        let mut grid = Grid::new();
        let mut uncalculated = Vec::new();
        for cell in sheet.rows.iter().flat_map(|row| &row.cells) {
            let text = match cell.value {
                CellValue::Empty if cell.formula().is_some() => None,
                CellValue::Number(0.0) if cell.formula().is_some() && awaits_calculation => None,
                CellValue::Number(number) => numbers
                    .show(number, cell.style_index.unwrap_or(0))
                    .or_else(|| Some(workbook.format_cell_value(cell))),
                _ => Some(workbook.format_cell_value(cell)),
            };
            let Some(text) = text else {
                uncalculated.push(&cell.reference);
                continue;
            };
            bytes += text.len();
            ensure!(
                bytes <= MAX_TABLE_BYTES,
                "its cells have over {} MiB of text",
                MAX_TABLE_BYTES >> 20
            );
            put(
                &mut grid,
                position(&cell.reference),
                &text,
                style(workbook, cell),
            );
        }
        if let Some(first) = uncalculated.first() {
            outline.report(format!(
                "sheet {:?} has formulas with no saved result ({}, from {first}): open it in a spreadsheet program, recalculate and save it",
                sheet.name,
                uncalculated.len()
            ));
        }
        grid.values_mut()
            .for_each(|row| row.sort_by_key(|cell| cell.column));
        mark_headers(sheet, &mut grid);
        merge(
            &mut grid,
            sheet.merged_cells.iter().filter_map(|range| area(range)),
        );
        let text_boxes = sheet
            .text_shapes
            .iter()
            .map(|shape| Block::Paragraph(shape.text.clone()));
        add_sheet(&sheet.name, grid, text_boxes.collect(), outline)?;
    }
    describe(workbook.core_properties.as_ref(), outline);
    Ok(())
}

fn read_xls(workbook: &XlsDocument, outline: &mut Outline) -> Result<()> {
    if workbook.truncated() {
        report_loss("its text is cut short", outline);
    }
    for sheet in workbook.sheets.iter().filter(|sheet| !sheet.hidden) {
        let mut grid = Grid::new();
        for (row, cells) in sheet.rows.iter().enumerate() {
            for column in 0..cells.len() {
                let text = sheet.display_text(row, column).unwrap_or_default();
                put(&mut grid, (row, column), &text, Style::Plain);
            }
        }
        let areas = sheet
            .merged_cells
            .iter()
            .map(|&(top, bottom, left, right)| {
                [(top.into(), left.into()), (bottom.into(), right.into())]
            });
        merge(&mut grid, areas);
        add_sheet(&sheet.name, grid, Vec::new(), outline)?;
    }
    Ok(())
}

fn add_sheet(name: &str, grid: Grid, text_boxes: Vec<Block>, outline: &mut Outline) -> Result<()> {
    if grid.is_empty() && text_boxes.is_empty() {
        return Ok(());
    }
    outline.turn_to(Place::Sheet(name.to_owned()))?;
    outline.heading(1, name)?;
    grid::read(grid, outline)?;
    outline.extend(text_boxes)
}

/// A library that can't calculate saves 0 as each formula's result, and asks Excel to calculate.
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

fn style(workbook: &XlsxDocument, cell: &xlsx::Cell) -> Style {
    let font = || workbook.styles.as_ref()?.font_for(cell.style_index?);
    if font().is_some_and(|font| font.bold) {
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
        let first = grid.get(&top).and_then(|row| {
            let index = row.binary_search_by_key(&left, |cell| cell.column).ok()?;
            Some(Cell {
                width: right - left + 1,
                ..row[index].clone()
            })
        });
        let Some(merged) = first else { continue };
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
