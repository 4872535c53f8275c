//! Makes an entry of a list valid. Clients parse a list whole, so one careless entry would cost
//! them every upstream's.
//!
//! A field has the same shape in each revision that has it, and clients check the fields of their
//! newest revision whichever they have agreed on. So one table serves for all.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};
use toolward_protocol::{Json, ListKind, object, quote};
use url::Url;

use super::parts::{self, Members, Remarks, Text};
use super::schema;

/// The parsers of the Rust and Python clients stop at 128 and 200 levels, the frame's included.
const DEEPEST: u32 = 120;

type Fields = &'static [(&'static str, Shape)];

#[derive(Clone, Copy)]
enum Shape {
    String,
    Boolean,
    Integer,
    Fraction,
    Time,
    Uri,
    Choice(&'static [&'static str]),
    Array(&'static Shape),
    Object(Fields),
    /// An object that must have the first of its fields.
    Keyed(Fields),
    InputSchema,
    OutputSchema,
}

const COMMON: Fields = &[
    ("name", Shape::String),
    ("title", Shape::String),
    ("description", Shape::String),
    ("icons", Shape::Array(&Shape::Keyed(ICON))),
    ("_meta", Shape::Object(&[])),
];
const ICON: Fields = &[
    ("src", Shape::Uri),
    ("mimeType", Shape::String),
    ("sizes", Shape::Array(&Shape::String)),
    ("theme", Shape::Choice(&["light", "dark"])),
];
const TOOL: Fields = &[
    ("inputSchema", Shape::InputSchema),
    ("outputSchema", Shape::OutputSchema),
    ("annotations", Shape::Object(HINTS)),
    ("execution", Shape::Object(&[("taskSupport", TASK_SUPPORT)])),
];
const HINTS: Fields = &[
    ("title", Shape::String),
    ("readOnlyHint", Shape::Boolean),
    ("destructiveHint", Shape::Boolean),
    ("idempotentHint", Shape::Boolean),
    ("openWorldHint", Shape::Boolean),
];
const TASK_SUPPORT: Shape = Shape::Choice(&["forbidden", "optional", "required"]);
const PROMPT: Fields = &[("arguments", Shape::Array(&Shape::Keyed(ARGUMENT)))];
const ARGUMENT: Fields = &[
    ("name", Shape::String),
    ("title", Shape::String),
    ("description", Shape::String),
    ("required", Shape::Boolean),
];
const RESOURCE: Fields = &[
    ("mimeType", Shape::String),
    ("size", Shape::Integer),
    ("annotations", Shape::Object(ANNOTATIONS)),
];
const ANNOTATIONS: Fields = &[
    (
        "audience",
        Shape::Array(&Shape::Choice(&["user", "assistant"])),
    ),
    ("priority", Shape::Fraction),
    ("lastModified", Shape::Time),
];

pub(super) struct Mended {
    /// `None` if the entry is valid as it is.
    pub(super) text: Option<Box<str>>,
    /// What was changed, for the operator.
    pub(super) changes: Vec<String>,
    /// Why the entry can't be listed at all.
    pub(super) flaw: Option<&'static str>,
}

impl Mended {
    /// `key` is the entry's name, URI or URI template.
    pub(super) fn new(kind: ListKind, key: &str, written: &str) -> Self {
        let mut mender = Mender::default();
        let whole = whole_characters(written);
        if whole != written {
            (mender.changes.0).push("half a surrogate pair is read as U+FFFD".to_owned());
        }
        let own = match kind {
            ListKind::Tools => TOOL,
            ListKind::Prompts => PROMPT,
            ListKind::Resources | ListKind::Templates => RESOURCE,
        };
        let mut entry = mender.members(Json::new(&whole), &[COMMON, own].concat());
        let mut fill_in = |field: &'static str, value: String| {
            if entry.get(field).is_none() {
                mender.changes.add(&[field.into()], "is filled in");
                entry.set(field, value);
            }
        };
        fill_in("name", quote(key));
        if kind == ListKind::Tools {
            fill_in("inputSchema", r#"{"type":"object"}"#.to_owned());
        }
        let text = entry.finish();
        if kind == ListKind::Resources && Url::parse(key).is_err() {
            let what = "is not an absolute URI, and is listed after the upstream's name";
            mender.changes.add(&["uri".into()], what);
        }
        let is_deep = Json::new(&text).extent().1 > DEEPEST;
        let flaw = is_deep.then_some("it is nested too deeply for clients");
        Self {
            text: (text != written).then(|| text.into()),
            changes: mender.changes.0,
            flaw,
        }
    }
}

/// The text of a tool's input schema, with its keywords as the upstream wrote them.
pub(super) fn input_schema(tool: &str) -> String {
    let tool = whole_characters(tool);
    let schema = Json::new(&tool).get("inputSchema").and_then(unquoted);
    schema.unwrap_or("{}".into()).into_owned()
}

#[derive(Default)]
struct Mender {
    path: Vec<Cow<'static, str>>,
    changes: Remarks,
}

impl Mender {
    fn members<'a>(&mut self, written: Json<'a>, fields: &[(&'static str, Shape)]) -> Members<'a> {
        let mut members = Members::of(written);
        for (key, value) in written.members() {
            let Some((field, shape)) = fields.iter().find(|(field, _)| *field == key) else {
                members.carry(key, value, Some(value.text().into()));
                continue;
            };
            self.path.push((*field).into());
            let before = self.changes.0.len();
            let read = self.value(value, *shape);
            if read.as_deref() != Some(value.text()) && self.changes.0.len() == before {
                self.changes.add_change(&self.path, read.as_deref());
            }
            self.path.pop();
            members.carry(key, value, read);
        }
        members
    }

    /// `None` for a value whose meaning isn't plain.
    fn value<'a>(&mut self, value: Json<'a>, shape: Shape) -> Option<Text<'a>> {
        match shape {
            _ if value.is_null() => None,
            Shape::String => parts::string(value),
            Shape::Boolean => parts::boolean(value),
            Shape::Integer => parts::number(value, |n| n.fract() == 0.0 && n.abs() < 9e15),
            Shape::Fraction => parts::number(value, |n| (0.0..=1.0).contains(&n)),
            Shape::Time => time(value),
            Shape::Uri => Url::parse(&value.as_str()?)
                .ok()
                .map(|_| value.text().into()),
            Shape::Choice(choices) => {
                let written = value.as_str()?;
                let choice = choices
                    .iter()
                    .find(|one| one.eq_ignore_ascii_case(&written))?;
                Some(if *choice == written {
                    value.text().into()
                } else {
                    quote(choice).into()
                })
            }
            Shape::Array(Shape::Keyed(fields @ [("name", _), ..])) if is_by_name(value) => {
                let named = value.members().map(|(name, rest)| {
                    let one = rest.edit().set_string("name", &name).finish();
                    Text::from(self.members(Json::new(&one), fields).finish().into_owned())
                });
                Some(parts::items(value, &Vec::from_iter(named)))
            }
            Shape::Array(shape) => {
                let read = parts::one_or_many(value).filter_map(|item| self.value(item, *shape));
                Some(parts::items(value, &Vec::from_iter(read)))
            }
            Shape::Object(fields) => value
                .is_object()
                .then(|| self.members(value, fields).finish()),
            Shape::Keyed(fields) => {
                let (key, shape) = fields.first()?;
                if value.is_string() {
                    return Some(
                        object()
                            .set(key, self.value(value, *shape)?)
                            .finish()
                            .into(),
                    );
                }
                let members = self.members(value, fields);
                members.get(key)?;
                Some(members.finish())
            }
            Shape::InputSchema => {
                Some(schema::listed_input(&unquoted(value)?, &mut self.changes).into())
            }
            Shape::OutputSchema => {
                schema::listed_output(&unquoted(value)?, &mut self.changes).map(Into::into)
            }
        }
    }
}

/// Whether a prompt's arguments are an object with a member for each.
fn is_by_name(value: Json<'_>) -> bool {
    value.is_object() && value.members().all(|(_, one)| one.is_object())
}

/// An object, also one that was serialised twice.
fn unquoted(schema: Json<'_>) -> Option<Text<'_>> {
    if schema.is_object() {
        return Some(schema.text().into());
    }
    let schema: Map<_, _> = serde_json::from_str(&schema.as_str()?).ok()?;
    Some(Value::from(schema).to_string().into())
}

/// The TypeScript clients take RFC 3339 only, in upper case and with no leap second.
fn time(value: Json<'_>) -> Option<Text<'_>> {
    static STRICT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):\d\d)$")
            .ok()
    });
    let is_strict = |text: &str| STRICT.as_ref().is_some_and(|strict| strict.is_match(text));
    let written = value.as_str()?;
    let respelt = written.parse::<jiff::Timestamp>().ok()?.to_string();
    match is_strict(&written) {
        true => Some(value.text().into()),
        false => is_strict(&respelt).then(|| quote(&respelt).into()),
    }
}

/// A description that was cut in the middle of an emoji stops the Python clients' parser.
fn whole_characters(json: &str) -> Text<'_> {
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)").ok()
    });
    let whole = |found: &Captures<'_>| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned();
    match &*ESCAPE {
        Some(escape) if json.contains(r"\ud") || json.contains(r"\uD") => {
            escape.replace_all(json, whole)
        }
        _ => json.into(),
    }
}
