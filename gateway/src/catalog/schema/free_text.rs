//! The arguments of which a schema asks only their type, as of a file's content.
//!
//! Any string is valid for such an argument, so the validator is spared reading a long one.

use serde_json::Value;
use toolward_protocol::Json;

use super::members;

const LONG: usize = 1 << 10;
/// Keywords that ask nothing of a string's text. Formats are not enforced.
const BLIND: [&str; 6] = [
    "type",
    "title",
    "description",
    "default",
    "examples",
    "format",
];
/// The further keywords that the root schema may have. With only these, an argument is constrained
/// by its entry in `properties` alone.
const OUTERMOST: [&str; 6] = [
    "$schema",
    "$defs",
    "definitions",
    "properties",
    "required",
    "additionalProperties",
];

#[derive(Default)]
pub(super) struct FreeText(Vec<String>);

impl FreeText {
    pub(super) fn of(root: &Value) -> Self {
        let has_only = |schema: &Value, others: &[&str]| {
            let is_known = |key: &String| BLIND.contains(&&**key) || others.contains(&&**key);
            schema
                .as_object()
                .is_some_and(|keywords| keywords.keys().all(is_known))
        };
        if !has_only(root, &OUTERMOST) {
            return Self::default();
        }
        let free = members(root, "properties").filter(|(_, schema)| has_only(schema, &[]));
        Self(free.map(|(name, _)| name.clone()).collect())
    }

    /// The arguments with the first long free text emptied, if there is one.
    pub(super) fn emptied(&self, arguments: Json<'_>) -> Option<String> {
        let is_long = |value: Json<'_>| value.text().len() >= LONG;
        let (name, _) = (Some(arguments)
            .filter(|arguments| is_long(*arguments))?
            .members())
        .find(|(name, value)| {
            value.is_string() && is_long(*value) && self.0.iter().any(|free| free == name)
        })?;
        Some(arguments.edit().set(&name, "\"\"").finish())
    }
}
