//! Finds keys that a schema doesn't name, at any depth.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};
use toolward_policy::closest;
use toolward_protocol::Json;

use super::{beside, members};

const MOST_PATTERNS: usize = 64;

pub(super) struct Declared {
    /// `None` if the schema couldn't be read, and then no key is known.
    root: Option<Value>,
    /// The compiled `patternProperties`. A pattern that doesn't compile names no key.
    patterns: HashMap<String, Regex>,
    /// The arguments' names, sorted. Empty if the schema names none, or says that there may be others.
    outermost: Vec<String>,
}

pub(super) struct Unknown<'a> {
    /// From the key outwards.
    path: Vec<String>,
    pub meant: Option<&'a str>,
    known: Vec<&'a str>,
}

impl Declared {
    pub(super) fn new(root: Option<Value>) -> Self {
        let mut written = Vec::new();
        let mut open: Vec<&Value> = root.iter().collect();
        while let Some(value) = open.pop() {
            written.extend(members(value, "patternProperties").map(|(pattern, _)| pattern));
            open.extend(value.as_object().into_iter().flat_map(Map::values));
            open.extend(value.as_array().into_iter().flatten());
        }
        let compiled = written
            .into_iter()
            .take(MOST_PATTERNS)
            .filter_map(|pattern| {
                Some((
                    pattern.clone(),
                    RegexBuilder::new(pattern)
                        .size_limit(1 << 20)
                        .build()
                        .ok()?,
                ))
            });
        let mut declared = Self {
            patterns: compiled.collect(),
            outermost: Vec::new(),
            root,
        };
        declared.outermost = declared.closed_list().unwrap_or_default();
        declared
    }

    /// Whether the schema lists the tool's arguments, and not this one.
    pub(super) fn leaves_out(&self, name: &str) -> bool {
        !self.outermost.is_empty()
            && self
                .outermost
                .binary_search_by(|known| known.as_str().cmp(name))
                .is_err()
    }

    fn closed_list(&self) -> Option<Vec<String>> {
        let schemas = self.applying(self.root.iter().collect());
        let takes_others = |schema: &&Value| {
            [
                "additionalProperties",
                "patternProperties",
                "unevaluatedProperties",
            ]
            .iter()
            .any(|keyword| schema.get(keyword).is_some_and(|others| *others != false))
        };
        let names = schemas
            .iter()
            .flat_map(|schema| members(schema, "properties"));
        let names = BTreeSet::from_iter(names.map(|(name, _)| name.clone()));
        (!schemas.iter().any(takes_others)).then(|| Vec::from_iter(names))
    }

    pub(super) fn first_unknown(&self, arguments: Json<'_>, set: &[&str]) -> Option<Unknown<'_>> {
        self.in_object(&self.applying(self.root.iter().collect()), arguments, set)
    }

    fn in_value<'a>(&'a self, schemas: Vec<&'a Value>, value: Json<'_>) -> Option<Unknown<'a>> {
        if schemas.is_empty() || !(value.is_object() || value.is_array()) {
            return None;
        }
        let schemas = self.applying(schemas);
        if value.is_array() {
            return value.items().enumerate().find_map(|(index, item)| {
                let for_item = schemas.iter().filter_map(|schema| {
                    let own = schema["prefixItems"]
                        .get(index)
                        .or(schema["items"].get(index));
                    own.or(schema.get("items"))
                });
                Some(self.in_value(for_item.collect(), item)?.within(index))
            });
        }
        // An inner object whose schema names no keys is free-form on purpose.
        let has_shape = |schema: &&Value| {
            members(schema, "properties")
                .chain(members(schema, "patternProperties"))
                .next()
                .is_some()
                || members(schema, "additionalProperties").next().is_some()
        };
        (schemas.iter().any(has_shape)).then(|| self.in_object(&schemas, value, &[]))?
    }

    fn in_object<'a>(
        &'a self,
        schemas: &[&'a Value],
        object: Json<'_>,
        set: &[&str],
    ) -> Option<Unknown<'a>> {
        let given = object
            .members()
            .filter(|(key, _)| !set.contains(&key.as_ref()));
        for (key, value) in given {
            let for_key: Vec<_> = schemas
                .iter()
                .filter_map(|schema| self.naming(schema, &key))
                .collect();
            if !for_key.is_empty() {
                match self.in_value(for_key, value) {
                    Some(unknown) => return Some(unknown.within(key)),
                    None => continue,
                }
            }
            let named = schemas
                .iter()
                .flat_map(|schema| members(schema, "properties"));
            let mut known: Vec<_> = named.map(|(name, _)| name.as_str()).collect();
            known.retain(|name| !set.contains(name));
            known.sort_unstable();
            known.dedup();
            let mut missing = BTreeSet::from_iter(known.iter().copied());
            object
                .members()
                .for_each(|(given, _)| _ = missing.remove(&*given));
            let meant = closest(&key, missing);
            return Some(Unknown {
                path: vec![key.into()],
                meant,
                known,
            });
        }
        None
    }

    /// What `schema` says of `key`. `additionalProperties: true` says nothing.
    fn naming<'a>(&self, schema: &'a Value, key: &str) -> Option<&'a Value> {
        let matches = |pattern| {
            self.patterns
                .get(pattern)
                .is_some_and(|regex| regex.is_match(key))
        };
        let by_pattern =
            || members(schema, "patternProperties").find(|(pattern, _)| matches(*pattern));
        let as_map = || {
            members(schema, "additionalProperties")
                .next()
                .map(|_| &schema["additionalProperties"])
        };
        schema["properties"]
            .get(key)
            .or_else(|| Some(by_pattern()?.1))
            .or_else(as_map)
    }

    /// The `open` schemas and all that may apply to the same value with them, each once.
    fn applying<'a>(&'a self, mut open: Vec<&'a Value>) -> Vec<&'a Value> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        while let Some(schema) = open.pop() {
            if seen.insert(std::ptr::from_ref(schema)) {
                found.push(schema);
                open.extend(self.root.iter().flat_map(|root| beside(root, schema)));
            }
        }
        found
    }
}

impl Unknown<'_> {
    fn within(mut self, part: impl ToString) -> Self {
        self.path.push(part.to_string());
        self
    }
}

impl fmt::Display for Unknown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.path.iter().rev().map(String::as_str).collect();
        write!(f, "Unknown argument `{}`.", path.join("."))?;
        match self.meant {
            Some(meant) => write!(f, " Did you mean `{meant}`?"),
            None if self.known.is_empty() => Ok(()),
            None => write!(f, " The known ones are `{}`.", self.known.join("`, `")),
        }
    }
}
