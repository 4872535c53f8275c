//! How a schema spells its keys, at each depth.
//!
//! A server that ignores case, as Go's do, takes `Path` for `path`, while the schema and the policy
//! see a key that they don't name. Every call is checked for such keys, so the check reads the
//! arguments in place, and goes only where the schema goes.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use toolward_protocol::{Flaw, Json, no_lookalike};

use super::{beside, members};

/// The schema's parts, the whole first. They name each other by index, since they may form cycles.
pub(super) struct Spellings(Vec<Part>);

#[derive(Default)]
struct Part {
    /// Each key that this part names, and the part for that key's value if there is one.
    keys: HashMap<String, Option<usize>>,
    /// The parts for the values of the keys that this part doesn't name.
    others: Vec<usize>,
    items: Vec<usize>,
    /// The parts that may apply to the same value as this part.
    beside: Vec<usize>,
}

impl Spellings {
    pub(super) fn of(root: &Value) -> Self {
        let mut schemas = vec![root];
        let mut indexes = HashMap::from([(std::ptr::from_ref(root), 0)]);
        let mut parts = Vec::new();
        while let Some(&schema) = schemas.get(parts.len()) {
            let mut index = |schema| {
                *indexes
                    .entry(std::ptr::from_ref(schema))
                    .or_insert_with(|| {
                        schemas.push(schema);
                        schemas.len() - 1
                    })
            };
            // `items` is one schema, or in older drafts a list of them.
            let under = |keywords: &'static [&str]| {
                let found = keywords.iter().filter_map(|keyword| schema.get(keyword));
                found.flat_map(|one| {
                    one.as_array()
                        .map_or(std::slice::from_ref(one), Vec::as_slice)
                })
            };
            let required = under(&["required"]).filter_map(Value::as_str);
            let described = members(schema, "properties");
            let by_pattern = members(schema, "patternProperties").map(|(_, schema)| schema);
            parts.push(Part {
                keys: required
                    .map(|key| (key.to_owned(), None))
                    .chain(described.map(|(key, schema)| (key.clone(), Some(index(schema)))))
                    .collect(),
                others: under(&["additionalProperties", "unevaluatedProperties"])
                    .chain(by_pattern)
                    .map(&mut index)
                    .collect(),
                items: under(&[
                    "items",
                    "prefixItems",
                    "additionalItems",
                    "unevaluatedItems",
                ])
                .map(&mut index)
                .collect(),
                beside: beside(root, schema).map(&mut index).collect(),
            });
        }
        Self(parts)
    }

    /// For a schema that can't be read whole.
    pub(super) fn outermost(schema: Json<'_>) -> Self {
        let keys = schema.object("properties").members();
        Self(vec![Part {
            keys: keys.map(|(key, _)| (key.into(), None)).collect(),
            ..Part::default()
        }])
    }

    pub(super) fn check(&self, arguments: Json<'_>) -> Result<(), Flaw> {
        self.check_all(vec![0], &[arguments])
    }

    /// Values that stand in the same place of the schema, as a list's items do, are checked
    /// together, so that a long list costs one look at the schema. The frame's depth bounds the
    /// recursion.
    fn check_all(&self, parts: Vec<usize>, values: &[Json<'_>]) -> Result<(), Flaw> {
        if parts.is_empty() || values.is_empty() {
            return Ok(());
        }
        let parts = self.applying(parts);
        let keys = parts.iter().flat_map(|part| part.keys.keys());
        let keys = Vec::from_iter(keys.map(String::as_str));
        // Nested values, under the key that the schema names, or else under `None`.
        let mut inner: HashMap<_, Vec<_>> = HashMap::new();
        let mut items = Vec::new();
        for value in values {
            for (key, value) in value.members() {
                no_lookalike(&key, &keys)?;
                if has_parts(&value) {
                    let named = keys.iter().copied().find(|named| *named == key);
                    inner.entry(named).or_default().push(value);
                }
            }
            items.extend(value.items().filter(has_parts));
        }
        for (key, values) in inner {
            let for_key = parts.iter().flat_map(|part| {
                match key.and_then(|key| part.keys.get(key)?.as_ref()) {
                    Some(own) => std::slice::from_ref(own),
                    None => &part.others,
                }
            });
            self.check_all(for_key.copied().collect(), &values)?;
        }
        let for_items = parts.iter().flat_map(|part| &part.items);
        self.check_all(for_items.copied().collect(), &items)
    }

    /// The `open` parts and all that may apply with them, each once.
    fn applying(&self, mut open: Vec<usize>) -> Vec<&Part> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(index) = open.pop() {
            if let Some(part) = self.0.get(index).filter(|_| seen.insert(index)) {
                open.extend(&part.beside);
                found.push(part);
            }
        }
        found
    }
}

/// An object or a list with something in it.
fn has_parts(value: &Json<'_>) -> bool {
    (value.is_object() || value.is_array()) && value.text().len() > 2
}
