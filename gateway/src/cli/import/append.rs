//! Adds entries to one section of a YAML file, and keeps what people wrote in it.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};
use toolward_policy::Source;

use super::node::{Node, Quotes};

/// Where a value stands in the text.
struct Extent {
    /// A block's end is the end of its last entry.
    range: Range<usize>,
    shape: Shape,
    /// A list's items, or a mapping's keys and values in turn.
    children: Vec<Extent>,
}

#[derive(PartialEq)]
enum Shape {
    Block,
    Flow,
    Scalar(String),
}

/// `entries` is a mapping or a list, as the top-level `section` is. `None` if the result would not read
/// back as the old file and the new entries, as when the section is an alias.
pub(super) fn append(text: &str, section: &str, entries: &Node, quotes: Quotes) -> Option<String> {
    if entries.is_empty() {
        return Some(text.to_owned());
    }
    let root = extents(text)?;
    let position = (root.children.chunks(2))
        .position(|pair| pair[0].shape == Shape::Scalar(section.to_owned()));
    let member = |position: usize| root.children.get(2 * position..2 * position + 2);
    let mut edited = text.to_owned();
    match (position.and_then(member), &root.shape) {
        (Some([_, value]), outer)
            if value.shape == Shape::Flow && (*outer == Shape::Flow || !is_blank(text, value)) =>
        {
            add_to_flow(&mut edited, value, entries)?;
        }
        (Some([_, value]), Shape::Flow) => {
            edited.replace_range(value.range.clone(), &entries.flow(Quotes::Json));
        }
        (_, Shape::Flow) => {
            add_to_flow(&mut edited, &root, &Node::map([(section, entries.clone())]))?
        }
        (Some([key, value]), _) => {
            let next = position.and_then(|position| member(position + 1));
            let limit = next.map_or(text.len(), |next| line_start(text, next[0].range.start));
            let margin = indent_at(text, key.range.start);
            let indent = match value.children.first() {
                Some(_) => first_indent(text, key.range.end)?.to_owned(),
                None => format!("{margin}  "),
            };
            let step = indent
                .get(margin.len()..)
                .filter(|_| entries.items().is_empty());
            let lines = entries.block(quotes, step.unwrap_or("  "));
            add_lines(
                &mut edited,
                end_before(text, limit, margin),
                &indent,
                &lines,
            );
            if value.shape != Shape::Block && is_blank(text, value) {
                let start = text.get(..value.range.start)?.trim_end_matches(' ').len();
                edited.replace_range(start..value.range.end, "");
            }
        }
        _ => {
            let margin = indent_at(text, root.children.first()?.range.start);
            let nested = entries.block(quotes, "  ").into_iter();
            let mut lines = vec![format!("{section}:")];
            lines.extend(nested.map(|line| format!("  {line}")));
            add_lines(
                &mut edited,
                end_before(text, text.len(), margin),
                margin,
                &lines,
            );
        }
    }
    reads_back(text, &edited, section, entries).then_some(edited)
}

fn extents(text: &str) -> Option<Extent> {
    let mut open: Vec<Extent> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let extent = |shape| {
            Some(Extent {
                range: span.byte_range()?,
                shape,
                children: Vec::new(),
            })
        };
        let done = match event {
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                open.push(extent(match style {
                    StructureStyle::Flow => Shape::Flow,
                    _ => Shape::Block,
                })?);
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let mut done = open.pop()?;
                done.range.end = match done.shape {
                    Shape::Flow => span.start.byte_offset()? + 1,
                    _ => done.children.last()?.range.end,
                };
                done
            }
            Event::Scalar { value, .. } => extent(Shape::Scalar(value.into_owned()))?,
            Event::Alias { .. } => extent(Shape::Scalar(String::new()))?,
            _ => continue,
        };
        match open.last_mut() {
            Some(parent) => parent.children.push(done),
            None => return Some(done),
        }
    }
    None
}

/// Whether the value is spelt out and holds nothing, not even a comment.
fn is_blank(text: &str, value: &Extent) -> bool {
    let written = text.get(value.range.clone()).unwrap_or_default();
    let written = written.replace(char::is_whitespace, "");
    matches!(&*written.to_ascii_lowercase(), "{}" | "[]" | "~" | "null")
}

fn add_to_flow(text: &mut String, collection: &Extent, entries: &Node) -> Option<()> {
    let start = collection.range.start;
    let gap = match collection.children.first().map(|first| first.range.start) {
        Some(first) if line_start(text, first) > start => {
            format!("{}{}", line_end(text), indent_at(text, first))
        }
        Some(_) => " ".to_owned(),
        None => format!("{}{}  ", line_end(text), indent_at(text, start)),
    };
    let added = entries.flow_entries(Quotes::Json).join(&format!(",{gap}"));
    let (at, comma) = match collection.children.last() {
        Some(last) => (last.range.end, ","),
        None => (start + 1, ""),
    };
    text.get(at..)?;
    text.insert_str(at, &format!("{comma}{gap}{added}"));
    Some(())
}

fn add_lines(text: &mut String, at: usize, indent: &str, lines: &[String]) {
    let end = line_end(text);
    let opening = if line_start(text, at) == at { "" } else { end };
    let lines: String = lines.iter().flat_map(|line| [indent, line, end]).collect();
    text.insert_str(at, &format!("{opening}{lines}"));
}

/// Where the section ends that `limit` follows. Comments at the margin introduce what comes next.
fn end_before(text: &str, mut limit: usize, margin: &str) -> usize {
    while limit > 0 {
        let start = line_start(text, text.floor_char_boundary(limit - 1));
        let line = &text[start..limit];
        let is_comment = line
            .strip_prefix(margin)
            .is_some_and(|rest| rest.starts_with('#'));
        if !is_comment && !matches!(line.trim(), "" | "...") {
            break;
        }
        limit = start;
    }
    limit
}

/// The indent of the first line below `key_end` that holds more than a comment.
fn first_indent(text: &str, key_end: usize) -> Option<&str> {
    let mut below = text.get(key_end..)?.lines().skip(1);
    let line = below.find(|line| line.trim().starts_with(|c| c != '#'))?;
    Some(indent_at(line, 0))
}

fn line_start(text: &str, at: usize) -> usize {
    let before = text.get(..at).unwrap_or_default();
    before.rfind('\n').map_or(0, |end| end + 1)
}

fn indent_at(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn reads_back(old: &str, new: &str, section: &str, entries: &Node) -> bool {
    let read = |text| Source::new("", text).read::<Node>();
    let (Ok(old), Ok(new)) = (read(old), read(new)) else {
        return false;
    };
    let others = |file: &Node| {
        let members = file.members().iter().filter(|(key, _)| key != section);
        Vec::from_iter(members.cloned())
    };
    let (before, after) = (old.get(section), new.get(section));
    others(&old) == others(&new)
        && after.items() == [before.items(), entries.items()].concat()
        && after.members() == [before.members(), entries.members()].concat()
}
