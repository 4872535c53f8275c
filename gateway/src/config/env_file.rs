//! A `.env` file, read as editors read one: a value is taken as written, and `$` means nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::Secret;
use super::reader::{Checked, Reader};
use super::text::Text;
use super::values;

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xm)
        ^[\ \t]* (?:export[\ \t]+)? (?<name> [^\s=:\#]+ ) [\ \t]* [=:] [\ \t]*
        (?<value>
            # Only a value that starts with a quote can span lines.
            (?: "(?:\\.|[^"\\])*" | '[^']*' | `[^`]*` )?
            (?: "[^"\n]*" | '[^'\n]*' | [^\#\n] )*
        )"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// The variables in the file that `path` names, if it is set.
pub(super) fn read(path: &Option<Text>, read: Reader<'_>) -> Checked<Vec<(String, Secret)>> {
    let Some(path) = path else {
        return Ok(Vec::new());
    };
    let text = read.read(&read.folder.join(read.get(path, values::word)?), path.place)?;
    let hide = |(name, value)| (name, Secret::new(value));
    Ok(env_entries(&text).into_iter().map(hide).collect())
}

/// Each name and value, in the file's order.
pub(crate) fn env_entries(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let entries = ENTRY.captures_iter(&text);
    entries
        .map(|entry| (entry["name"].to_owned(), unquote(entry["value"].trim())))
        .collect()
}

fn unquote(value: &str) -> String {
    let within = |mark| value.strip_prefix(mark)?.strip_suffix(mark);
    match within('"') {
        Some(text) => text.replace("\\n", "\n").replace("\\r", "\r"),
        None => within('\'').or(within('`')).unwrap_or(value).to_owned(),
    }
}
