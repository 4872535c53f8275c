//! Checks a call's arguments against the tool's own `inputSchema`, and mends schemas for lists.

mod free_text;
mod keys;
mod reading;
mod spellings;
mod weight;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;
use toolward_policy::Arguments;
use toolward_protocol::{Flaw, Json};

use self::free_text::FreeText;
use self::keys::Declared;
use self::reading::{Purpose, read};
use self::spellings::Spellings;
use self::weight::Choices;
use super::parts::Remarks;

const LARGEST_SCHEMA: usize = 1 << 20;
/// Bytes in an error, which may quote a long list of choices or a key that the client made up.
const LONGEST_ERROR: usize = 600;
/// Validating takes up to 64 bytes for each key and value.
const MOST_PARTS: usize = 1_000_000;
/// Explaining a fault takes up to 640 bytes for each error that it may gather.
const MOST_ERRORS: usize = 100_000;
/// Ajv compiles references by recursion, and this many are safe however they are chained.
const FEW_TARGETS: usize = 100;
/// How far a listed schema's references are followed, so that a list costs in step with its size.
const VALUES_PER_BYTE: usize = 4;

/// An `inputSchema` for a list. One that is valid JSON Schema stays as it is, idioms and all.
pub(super) fn listed_input(text: &str, changes: &mut Remarks) -> String {
    let reading = read(Json::new(text), Purpose::ListedInput);
    if reading.faults.0.is_empty() {
        return text.to_owned();
    }
    changes.0.extend(reading.faults.0);
    reading.text.into_owned()
}

/// An `outputSchema` for a list, by which clients accept every result that its author would.
pub(super) fn listed_output(text: &str, changes: &mut Remarks) -> Option<String> {
    let reading = read(Json::new(text), Purpose::ListedOutput);
    if reading.targets > FEW_TARGETS {
        let most = weight::MOST_VALUES.min(VALUES_PER_BYTE * text.len());
        weight::check(&serde_json::from_str(&reading.text).ok()?, most).ok()?;
    }
    if reading.text != text && reading.faults.0.is_empty() {
        changes.add(
            &["outputSchema".into()],
            "is rewritten in a form that every client reads",
        );
    }
    changes.0.extend(reading.faults.0);
    Some(reading.text.into_owned())
}

/// A tool's `inputSchema`, compiled. Compiling is the slow part: do it once, on first use.
pub(crate) struct InputSchema {
    validator: Result<Validator<JsonText>, String>,
    choices: Choices,
    free_text: FreeText,
    declared: Declared,
    /// By the schema as it is read and, if that left parts out, as it was written.
    spellings: Vec<Spellings>,
    losses: Vec<String>,
}

impl InputSchema {
    /// Never fails: a schema that can't be used has a [`flaw`](Self::flaw) and lets values pass.
    pub(crate) fn compile(text: &str) -> Self {
        if text.len() > LARGEST_SCHEMA {
            return Self::new(text, Err("it is larger than 1 MiB".to_owned()), Vec::new());
        }
        let parsed = |text: &str| serde_json::from_str(text).map_err(|error| error.to_string());
        let reading = read(Json::new(text), Purpose::Validation);
        // The validator follows references to the dynamic scope and to meta-schemas, which a reading
        // makes static or leaves out.
        let is_dynamic = text.contains(r#""$dynamicRef""#) || text.contains(r#""$recursiveRef""#);
        let is_advanced = is_dynamic || reading.refers_outside;
        if is_advanced && reading.faults.0.is_empty() && !text.contains("nullable") {
            let as_written = Self::new(text, parsed(text), Vec::new());
            if as_written.flaw().is_none() {
                return as_written;
            }
        }
        Self::new(text, parsed(&reading.text), reading.losses.0)
    }

    /// `schema` is how `text` is read.
    fn new(text: &str, schema: Result<Value, String>, losses: Vec<String>) -> Self {
        let mut spellings = vec![match &schema {
            Ok(schema) => Spellings::of(schema),
            Err(_) => Spellings::outermost(Json::new(text)),
        }];
        if !losses.is_empty() {
            spellings.extend(serde_json::from_str(text).ok().as_ref().map(Spellings::of));
        }
        let mut choices = Choices::default();
        let schema = schema.and_then(|schema| {
            choices = weight::check(&schema, weight::MOST_VALUES)?;
            Ok(schema)
        });
        let validator = schema.as_ref().map_err(String::clone).and_then(|schema| {
            validator(schema).or_else(|flaw| validator(&in_draft_2019(schema).ok_or(flaw)?))
        });
        Self {
            validator,
            choices,
            free_text: schema.as_ref().map(FreeText::of).unwrap_or_default(),
            declared: Declared::new(schema.ok()),
            spellings,
            losses,
        }
    }

    /// Why the schema isn't enforced, for the operator.
    pub(crate) fn flaw(&self) -> Option<&str> {
        self.validator.as_ref().err().map(String::as_str)
    }

    /// The keywords that aren't enforced, though the rest is.
    pub(crate) fn losses(&self) -> &[String] {
        &self.losses
    }

    /// Refuses a key, at any depth, that differs only in case from one that the schema names there.
    pub(crate) fn no_lookalikes(&self, arguments: Json<'_>) -> Result<(), Flaw> {
        (self.spellings.iter()).try_for_each(|spellings| spellings.check(arguments))
    }

    /// Whether the schema lists the tool's arguments and not this one, which the tool then probably ignores.
    pub(crate) fn leaves_out(&self, name: &str) -> bool {
        self.declared.leaves_out(name)
    }

    /// `arguments` is what the upstream will get, and `set` names the arguments that the policy put
    /// there. The error is a sentence for the model; it quotes no value.
    pub(crate) fn check(
        &self,
        arguments: Json<'_>,
        mode: Arguments,
        set: &[&str],
    ) -> Result<(), String> {
        let strict = match mode {
            Arguments::Unchecked => return Ok(()),
            Arguments::Schema if self.validator.is_err() => return Ok(()),
            Arguments::Schema => false,
            Arguments::Strict => true,
        };
        let emptied = self.free_text.emptied(arguments);
        let json = emptied.as_deref().map_or(arguments, Json::new);
        if json.text().len() > MOST_PARTS && json.extent().0 > MOST_PARTS {
            return Err("The arguments hold more than a million keys and values.".to_owned());
        }
        let document = JsonText::parse(json.text().as_bytes())
            .map_err(|error| format!("The arguments can't be read: {error}."))?;

        let refusing = (self.validator.as_ref().ok()).filter(|v| !v.is_valid(document.root()));
        if !strict && refusing.is_none() {
            return Ok(());
        } else if refusing.is_some() && self.choices.most_errors(json.extent()) > MOST_ERRORS {
            return Err("Invalid arguments: they don't match the tool's input schema.".to_owned());
        }
        let fault = refusing.and_then(|validator| validator.validate(document.root()).err());
        // A misspelt key shows as a missing or an extra one, and its right name is the better help.
        let is_about_keys = fault.as_ref().is_some_and(|fault| {
            use Kind::{AdditionalProperties, Required, UnevaluatedProperties};
            matches!(
                fault.kind(),
                Required { .. } | AdditionalProperties { .. } | UnevaluatedProperties { .. }
            )
        });
        let unknown = self.declared.first_unknown(json, set);
        let unknown = unknown.filter(|key| strict || is_about_keys && key.meant.is_some());
        match (unknown, fault) {
            (Some(key), _) => Err(shortened(key.to_string())),
            (None, Some(fault)) => Err(shortened(explain(&fault))),
            (None, None) => Ok(()),
        }
    }
}

fn validator(schema: &Value) -> Result<Validator<JsonText>, String> {
    let patterns = PatternOptions::fancy_regex()
        .backtrack_limit(100_000)
        .size_limit(2 << 20);
    jsonschema::options_for::<JsonText>()
        .offline()
        // An annotation by default, and servers differ on what a `uri` or a `date-time` is.
        .should_validate_formats(false)
        .with_pattern_options(patterns)
        .build(schema)
        .map_err(|error| shortened(error.masked().to_string()))
}

/// Drafts 6 and 7 refuse a schema over a pattern that isn't ECMAScript's, such as one with `(?i)`.
/// 2019-09 has the same keywords, and doesn't.
fn in_draft_2019(schema: &Value) -> Option<Value> {
    let mut schema = schema.clone();
    let draft = schema.get_mut("$schema")?;
    draft.as_str()?.find("draft-0")?;
    *draft = "https://json-schema.org/draft/2019-09/schema".into();
    Some(schema)
}

fn explain(fault: &ValidationError<'_>) -> String {
    let path = fault
        .instance_path()
        .as_str()
        .trim_start_matches('/')
        .replace('/', ".");
    let within = if path.is_empty() {
        String::new()
    } else {
        format!("{path}.")
    };
    match fault.kind() {
        Kind::Required {
            property: Value::String(name),
        } => {
            format!("The argument `{within}{name}` is required.")
        }
        // An optional argument is often written as "this, or null", and the first branch is the one
        // to explain.
        Kind::AnyOf { context }
            if let [first, second] = context.as_slice()
                && let Some(fault) = first.first().filter(|_| second.iter().all(wants_null)) =>
        {
            explain(fault)
        }
        _ if path.is_empty() => format!("Invalid arguments: {}.", fault.masked_with("the object")),
        _ => format!(
            "Invalid argument `{path}`: {}.",
            fault.masked_with("its value")
        ),
    }
}

fn wants_null(fault: &ValidationError<'_>) -> bool {
    use jsonschema::JsonType::Null;
    use jsonschema::error::TypeKind::Single;
    matches!(fault.kind(), Kind::Type { kind: Single(Null) })
}

fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_ERROR {
        text.truncate(text.floor_char_boundary(LONGEST_ERROR));
        text.push('…');
    }
    text
}

/// The schemas that may apply to the same value as `schema`, one step away.
fn beside<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let branches = ["then", "else"]
        .into_iter()
        .filter_map(|key| schema.get(key));
    let lists = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array());
    let dependent = members(schema, "dependentSchemas").map(|(_, schema)| schema);
    referred(root, schema)
        .into_iter()
        .chain(branches)
        .chain(lists.flatten())
        .chain(dependent)
}

fn members<'a>(
    schema: &'a Value,
    keyword: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    schema[keyword].as_object().into_iter().flatten()
}

/// What a `$ref` of the form `#/…` points to.
fn referred<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let pointer = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    root.pointer(
        &percent_encoding::percent_decode_str(pointer)
            .decode_utf8()
            .ok()?,
    )
}

#[cfg(test)]
mod tests;
