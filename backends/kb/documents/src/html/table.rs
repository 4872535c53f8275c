//! The rows and cells of a `<table>`.

use anyhow::Result;
use markup5ever_rcdom::Handle;

use super::{attribute, flow, is_shown, name, shown_children};
use crate::block::{Block, flatten};
use crate::table::Style;
use crate::table::markup::{self, MarkupCell};

pub(super) fn blocks(table: &Handle) -> Result<Vec<Block>> {
    let mut caption = String::new();
    let mut rows = Vec::new();
    let mut groups = shown_children(table);
    // A browser draws these first and last, wherever they are written.
    groups.sort_by_key(|group| (name(group) != "thead", name(group) == "tfoot"));
    for group in &groups {
        if name(group) == "caption" {
            caption = flatten(flow::blocks(group)?.0)?;
            continue;
        }
        let mut members = group.children.borrow().clone();
        members.retain(|row| name(row) == "tr");
        for (index, row) in members.iter().enumerate() {
            // A hidden row still counts towards the spans above it.
            let mut cells = if is_shown(row) {
                shown_children(row)
            } else {
                Vec::new()
            };
            cells.retain(|cell| matches!(name(cell), "td" | "th"));
            let read = |node| cell(node, name(group), members.len() - index);
            rows.push(cells.iter().map(read).collect::<Result<Vec<_>>>()?);
        }
    }
    if attribute(table, "role").is_some_and(|role| role == "presentation" || role == "none") {
        return Ok(rows
            .into_iter()
            .flatten()
            .flat_map(|cell| cell.content)
            .collect());
    }
    markup::blocks(caption, rows)
}

fn cell(node: &Handle, group: &str, rows_left: usize) -> Result<MarkupCell> {
    let span = |name| attribute(node, name).and_then(|span| span.trim().parse().ok());
    let heads_row =
        attribute(node, "scope").is_some_and(|scope| scope.to_ascii_lowercase().starts_with("row"));
    let (content, style) = flow::blocks(node)?;
    Ok(MarkupCell {
        content,
        width: span("colspan").unwrap_or(1),
        // A span ends with its group of rows, and 0 reaches that far.
        height: match span("rowspan").unwrap_or(1) {
            0 => rows_left,
            height => rows_left.min(height),
        },
        style: match name(node) {
            _ if group == "thead" => Style::Header,
            "th" if !heads_row && group != "tfoot" => Style::Header,
            "th" => Style::Strong,
            _ => style,
        },
    })
}
