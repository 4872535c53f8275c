//! The YAML between two lines of `---` at the top of a text.

use serde_json::{Map, Value};

const MAX_BYTES: usize = 64 << 10;
/// Each value is indexed with every passage.
const MAX_VALUES: usize = 256;

pub type Fields = Map<String, Value>;

/// The fields and the text that follows them, or why what looks like front matter is invalid.
pub(super) fn split(text: &str) -> Result<(Fields, &str), String> {
    let Some((yaml, body)) = fenced(text) else {
        return Ok((Fields::new(), text));
    };
    if yaml.len() > MAX_BYTES {
        return Err(format!("it is over {} KiB", MAX_BYTES >> 10));
    }
    // Each alias is a copy, so a few lines could fill the memory.
    let options = serde_saphyr::options! {
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_VALUES },
    };
    let fields =
        serde_saphyr::from_str_with_options::<Option<Fields>>(yaml, options).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default();
            format!("it is not a YAML mapping: {cause}")
        })?;
    let fields = fields.unwrap_or_default();
    if fields.values().map(count).sum::<usize>() > MAX_VALUES {
        return Err(format!("it has over {MAX_VALUES} values"));
    }
    Ok((fields, body))
}

fn fenced(text: &str) -> Option<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (_, rest) = text
        .trim_start()
        .split_once('\n')
        .filter(|(first, _)| is_fence(first))?;
    let lines = rest.split_inclusive('\n');
    let length = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
    let (yaml, rest) = rest.split_at(length);
    Some((yaml, rest.strip_prefix("---")?))
}

fn count(value: &Value) -> usize {
    value
        .as_array()
        .map_or(1, |items| items.iter().map(count).sum())
}

/// A `key: value` line for each field, to stand for a file that has nothing else.
pub(super) fn text(fields: &Fields) -> String {
    let line = |(key, value)| format!("{key}: {}\n", plain(value));
    fields.iter().map(line).collect()
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// The tags in a list of keywords, as a page or a document's properties give them.
pub(super) fn tags(keywords: &str) -> Vec<&str> {
    let tags = keywords.split([',', ';', '，', '；', '、']).map(str::trim);
    tags.filter(|tag| !tag.is_empty())
        .take(MAX_VALUES)
        .collect()
}
