//! The names of types, as programming languages and Google's APIs spell them.

use toolward_protocol::{Json, array, object, quote};

use crate::catalog::parts::{Text, boolean, is_empty, one_or_many};

const LONGEST_NAME: usize = 200;

/// The value of `type`, if every name in it is known.
pub(super) fn read(written: Json<'_>) -> Option<Text<'_>> {
    let (mut all, mut is_standard) = (Vec::new(), true);
    for one in one_or_many(written) {
        let name = if one.is_null() {
            "null".into()
        } else {
            one.as_str()?
        };
        let meant = meant(&name)?;
        is_standard &= one.is_string() && meant == [&*name];
        for name in meant {
            is_standard &= !all.contains(&name);
            all.extend((!all.contains(&name)).then_some(name));
        }
    }
    match all.as_slice() {
        [] => None,
        _ if is_standard => Some(written.text().into()),
        [only] => Some(quote(only).into()),
        _ => Some(array(all.into_iter().map(quote)).into()),
    }
}

/// Whether any of `choices` has the `type` of `schema`. Generators put the choices of an array's items
/// on the array, and Google's APIs write those of an integer as strings.
pub(super) fn admits_some(schema: Json<'_>, choices: Json<'_>) -> bool {
    let Some(types) = schema.get("type").and_then(read) else {
        return true;
    };
    let is_admitted = |choice: Json<'_>| {
        let names: &[&str] = match choice.text().as_bytes().first() {
            Some(b'"') => &["string"],
            Some(b'[') => &["array"],
            Some(b'{') => &["object"],
            Some(b't' | b'f') => &["boolean"],
            _ => &["number", "integer"],
        };
        names.iter().any(|name| types.contains(name))
    };
    let mut choices = choices
        .items()
        .filter(|choice| !choice.is_null())
        .peekable();
    choices.peek().is_none() || choices.any(is_admitted)
}

/// A schema that is not an object: a boolean, nothing, or a type's name alone.
pub(super) fn shorthand(written: Json<'_>) -> Option<Text<'static>> {
    if is_empty(written) {
        return Some("{}".into());
    }
    boolean(written).or_else(|| Some(object().set("type", read(written)?).finish().into()))
}

/// Takes `str`, `STRING`, `list[int]`, `string[]`, `Optional[str]` and `int | None`.
fn meant(name: &str) -> Option<Vec<&'static str>> {
    let name = (name.len() <= LONGEST_NAME).then(|| name.trim().to_ascii_lowercase())?;
    let name = name.trim_start_matches("typing.");
    let inner = name
        .strip_prefix("optional[")
        .and_then(|rest| rest.strip_suffix(']'));
    // What is in brackets describes the items, and may have a `|` of its own.
    let mut depth = 0_usize;
    let is_bar = |c: char| {
        match c {
            '[' | '<' => depth += 1,
            ']' | '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == '|' && depth == 0
    };
    let all = inner
        .unwrap_or(name)
        .split(is_bar)
        .chain(inner.map(|_| "null"));
    all.map(|one| standard(one.trim())).collect()
}

fn standard(name: &str) -> Option<&'static str> {
    Some(match name.split(['[', '<']).next()? {
        _ if name.ends_with("[]") => "array",
        "string" | "str" | "text" | "date" | "datetime" | "uuid" => "string",
        "integer" | "int" | "long" | "int32" | "int64" | "uint" | "uint32" | "uint64" => "integer",
        "number" | "float" | "double" | "float32" | "float64" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" | "tuple" | "set" | "sequence" => "array",
        "object" | "dict" | "map" | "mapping" | "record" => "object",
        "null" | "none" | "nonetype" | "nil" => "null",
        _ => return None,
    })
}
