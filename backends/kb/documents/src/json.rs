//! The keys and values of JSON.

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

/// A `key: value` line for each value, and a paragraph for each object. The output follows the
/// source, not a parsed tree, so that members keep their order and numbers their spelling.
pub(super) fn text(source: &str) -> Result<String> {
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
