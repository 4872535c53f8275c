//! The readable text of HTML, JSON and PDF.

use std::iter::successors;

use anyhow::{Context, Result, ensure};
use htmd::HtmlToMarkdown;
use htmd::node::Node;
use serde::de::IgnoredAny;

use super::{Format, Pages, decode, pdf};

const MAX_HTML_DEPTH: usize = 256;

pub(super) fn pages(format: Format, bytes: Vec<u8>) -> Result<Pages> {
    let text = match format {
        Format::Pdf => return pdf::pages(bytes),
        Format::Html => html(&decode(&bytes)?)?,
        Format::Json => json(&decode(&bytes)?)?,
        Format::Text | Format::Markdown | Format::Other => decode(&bytes)?,
    };
    Ok(vec![Ok(text)])
}

/// Converts HTML to Markdown, so that the page's headings divide it into passages.
fn html(source: &str) -> Result<String> {
    let skipped = vec![
        "head", "script", "style", "nav", "noscript", "template", "svg", "img",
    ];
    let converter = HtmlToMarkdown::builder().skip_tags(skipped).build();
    let tree = converter.html_to_tree(source)?;
    // The converter recurses, and a stack that overflows ends the process.
    let mut level = vec![tree.root()];
    for _ in 0..MAX_HTML_DEPTH {
        let children = |node: &_| successors(Node::first_child(node), Node::next_sibling);
        level = level.iter().flat_map(children).collect();
    }
    ensure!(
        level.is_empty(),
        "its elements nest more than {MAX_HTML_DEPTH} deep"
    );
    Ok(unescape(&converter.convert(&tree)?))
}

/// Passages are quoted, not rendered, so `ERR_42` and `R&D` should read as they did on the page.
/// Code has no escapes to undo, and an escaped `#` must not become a heading.
fn unescape(markdown: &str) -> String {
    let mut text = String::with_capacity(markdown.len());
    let mut chars = markdown.chars().peekable();
    let mut in_code = false;
    while let Some(c) = chars.next() {
        in_code ^= c == '`';
        let escaped = chars
            .next_if(|next| c == '\\' && !in_code && next.is_ascii_punctuation() && *next != '#');
        text.push(escaped.unwrap_or(c));
    }
    text
}

/// A `key: value` line for each value, and a paragraph for each object. The output follows the
/// source, not a parsed tree, so that members keep their order and numbers their spelling.
fn json(source: &str) -> Result<String> {
    serde_json::from_str::<IgnoredAny>(source).context("it is not valid JSON")?;
    let mut text = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(c) = rest.chars().next() {
        let mut used = c.len_utf8();
        match c {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let string = strings.next().transpose().context("it is not valid JSON")?;
                text.extend(string);
                used = strings.byte_offset();
            }
            ':' => text.push_str(": "),
            '{' | ',' if !text.ends_with('\n') => text.push('\n'),
            '}' if !text.ends_with("\n\n") => text.push_str("\n\n"),
            '{' | ',' | '}' | '[' | ']' | ' ' | '\t' | '\n' => {}
            _ => text.push(c),
        }
        rest = &rest[used..];
    }
    Ok(text)
}
