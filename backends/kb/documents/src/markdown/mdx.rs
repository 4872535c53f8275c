//! MDX as Markdown: without its JavaScript, and with its components opened up.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::Result;
use pulldown_cmark::{CodeBlockKind, Event, Tag};
use regex::Regex;

static SYNTAX: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r#"(?mx)
          \{ \s* /\* (?s:.*?) \*/ \s* \}
        | (?:\A\n*|\n\n) (?:import|export) [\ {] .* (?:\n.+)*
        | (?<hidden> style=\{\{ [^}]* display: \s* ['"]none['"] [^}]* \}\} )
        | (?<tag> ^[\ \t]* </?[A-Z] [^<>]* > [\ \t]* $ )
        "#,
    )
});
/// The attributes that components show to the reader.
static LABEL: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r#"\s(?:title|label|description|caption)="([^"]*)""#));

pub(crate) fn from_mdx(source: &str) -> Result<String> {
    let syntax = SYNTAX.as_ref().map_err(Clone::clone)?;
    let label = LABEL.as_ref().map_err(Clone::clone)?;
    let code = code(source);
    let mut markdown = String::with_capacity(source.len());
    let (mut done, mut from) = (0, 0);
    // What a component holds is often indented, which in Markdown would make it code.
    let mut indent = 0;
    while let Some(found) = syntax.captures_at(source, from) {
        let range = found.get_match().range();
        let next = code.partition_point(|code| code.end <= range.start);
        if let Some(code) = code.get(next).filter(|code| code.start <= range.start) {
            from = code.end;
            continue;
        }
        push_outdented(&mut markdown, &source[done..range.start], indent);
        if found.name("hidden").is_some() {
            markdown += "hidden";
        } else if let Some(tag) = found.name("tag").map(|tag| tag.as_str()) {
            // An empty line after the tag lets what is inside it be read as Markdown.
            let tag = tag.trim().replace('\n', " ");
            let labels: Vec<_> = label
                .captures_iter(&tag)
                .map(|it| it[1].to_owned())
                .collect();
            markdown.extend(["\n", &tag, "\n", &labels.join("\n"), "\n"]);
            let next = source[range.end..]
                .lines()
                .find(|line| !line.trim().is_empty());
            indent = next.map_or(0, indent_of);
        }
        (done, from) = (range.end, range.end);
    }
    push_outdented(&mut markdown, &source[done..], indent);
    Ok(markdown)
}

fn push_outdented(markdown: &mut String, text: &str, indent: usize) {
    for line in text.split_inclusive('\n') {
        let starts_line = markdown.ends_with('\n');
        *markdown += &line[if starts_line {
            indent.min(indent_of(line))
        } else {
            0
        }..];
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Where the code is. MDX has no indented code.
fn code(source: &str) -> Vec<Range<usize>> {
    // A tag above a fence, or the fence's indent, would hide the fence from a Markdown parser.
    let mut untagged = String::with_capacity(source.len());
    for line in source.replace('<', "_").lines() {
        let (indent, text) = line.split_at(indent_of(line));
        let is_fence = text.starts_with("```") || text.starts_with("~~~");
        untagged.extend(if is_fence {
            [text, indent, "\n"]
        } else {
            [indent, text, "\n"]
        });
    }
    let is_code = |event: &Event| {
        matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
        )
    };
    super::events(&untagged)
        .filter(|(event, _)| is_code(event))
        .map(|(_, range)| range.start..range.end.min(source.len()))
        .collect()
}
