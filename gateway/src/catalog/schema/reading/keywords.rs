//! Reads each keyword of a schema by itself.

use std::collections::HashSet;

use serde_json::Value;
use toolward_protocol::{Json, quote};

use super::{Draft, Place, Purpose, Reader, patterns, types};
use crate::catalog::parts::{self, Members, Text, boolean, flag, is_empty, number, string};

impl<'a> Reader<'a> {
    /// `None` leaves the keyword out of `schema`.
    pub(super) fn keyword(
        &mut self,
        key: &str,
        value: Json<'a>,
        schema: Json<'a>,
        mut place: Place<'a>,
    ) -> Option<Text<'a>> {
        place.is_argument &= key == "properties";
        let as_written = Some(value.text().into());
        let read = match key {
            "type" => self.constraint(value, types::read(value)),
            "minimum" | "maximum" => self.constraint(value, number(value, |_| true)),
            "exclusiveMinimum" | "exclusiveMaximum" => match number(value, |_| true) {
                None if flag(value).is_some() => boolean(value),
                read => self.constraint(value, read),
            },
            "multipleOf" => self.constraint(value, number(value, |n| n > 0.0)),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => {
                let read = self.constraint(value, number(value, |n| n >= 0.0 && n.fract() == 0.0));
                let is_vast = number(value, |n| n > 1e18).is_some();
                read.filter(|_| !(is_vast && self.purpose == Purpose::Validation))
            }
            "uniqueItems" => self.constraint(value, boolean(value)),
            // Draft 3's form, which the schema above this one reads.
            "required" if !value.is_array() && flag(value).is_some() => self.mended(value, None),
            "required" => self.constraint(value, names(value)),
            "enum"
                if self.purpose != Purpose::ListedInput && !types::admits_some(schema, value) =>
            {
                self.lost()
            }
            "enum" => self.choices(value),
            "const" => self.data(value).or_else(|| self.lost()),
            "pattern" => {
                let written = self.constraint(value, value.as_str().and(as_written))?;
                let pattern = Json::new(&written).as_str()?;
                let read = self.pattern(&pattern)?;
                Some(if read == pattern {
                    value.text().into()
                } else {
                    quote(&read).into()
                })
            }

            "title" | "description" | "$comment" | "format" | "contentMediaType"
            | "contentEncoding" => self.mended(value, string(value)),
            "readOnly" | "writeOnly" | "deprecated" => self.mended(value, boolean(value)),
            "default" | "examples" if self.purpose == Purpose::Validation => None,
            "default" => as_written,
            "examples" => {
                let all = Vec::from_iter(parts::one_or_many(value).map(|one| one.text().into()));
                let read = (!value.is_null()).then(|| parts::items(value, &all));
                self.mended(value, read)
            }

            "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas"
            | "dependencies" | "dependentRequired" => self.by_name(key, value, place),
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => self.several(value, place),
            "items" if value.is_array() => self.several(value, place),
            "items"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "propertyNames"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "contentSchema"
            | "not"
            | "if"
            | "then"
            | "else" => match is_empty(value) && !value.is_object() {
                true => self.mended(value, None),
                false => Some(self.schema(value, place)),
            },

            "$dynamicRef" if self.draft < Draft::Of2020 => None,
            "$ref" | "$dynamicRef" => self.reference(value, place),
            "$id" | "$anchor" | "$dynamicAnchor" => self.identifier(key, value, schema, place),
            "$schema" => self.dialect(value, schema),
            "$recursiveRef" => {
                as_written.filter(|_| self.draft == Draft::Of2019 && value.text() == "\"#\"")
            }
            "$recursiveAnchor" => boolean(value).filter(|_| self.draft == Draft::Of2019),
            // Ajv refuses to compile some of these, and validates otherwise than the standard with the rest.
            "id"
            | "$async"
            | "$vocabulary"
            | "nullable"
            | "x-nullable"
            | "formatMinimum"
            | "formatMaximum"
            | "formatExclusiveMinimum"
            | "formatExclusiveMaximum" => None,
            _ => self.unknown(value, place),
        };
        if read.is_none() {
            self.references.note_moved(value);
        }
        read
    }

    /// Passes `read` on, and notes it if it is not what was `written`.
    fn mended(&mut self, written: Json<'_>, read: Option<Text<'a>>) -> Option<Text<'a>> {
        if read.as_deref() != Some(written.text()) {
            self.fault(read.as_deref());
        }
        read
    }

    /// The same for a keyword that refuses values.
    fn constraint(&mut self, written: Json<'_>, read: Option<Text<'a>>) -> Option<Text<'a>> {
        if read.is_none() && !is_empty(written) {
            self.lose();
        }
        self.mended(written, read)
    }

    pub(super) fn lost<T>(&mut self) -> Option<T> {
        self.lose();
        None
    }

    /// Any value, but for one that the gateway's validator can't hold, such as `1e999`.
    fn data(&self, value: Json<'a>) -> Option<Text<'a>> {
        let is_held = || serde_json::from_str::<Value>(value.text()).is_ok();
        (self.purpose != Purpose::Validation || is_held()).then(|| value.text().into())
    }

    fn choices(&mut self, value: Json<'a>) -> Option<Text<'a>> {
        self.data(value).or_else(|| self.lost())?;
        // No choice at all is valid since 2019-09, but it is how generators write no `enum`.
        if self.draft >= Draft::Of2019 && value.is_array() && is_empty(value) {
            return self.lost();
        }
        let mut seen = HashSet::new();
        // Until 2019-09, a choice that comes twice makes the schema invalid.
        let is_new = |one: &Json<'_>| self.draft >= Draft::Of2019 || seen.insert(one.canonical());
        let all = Vec::from_iter(value.items().filter(is_new).map(|one| one.text().into()));
        self.constraint(value, (!all.is_empty()).then(|| parts::items(value, &all)))
    }

    fn pattern(&mut self, written: &str) -> Option<String> {
        if self.purpose == Purpose::ListedInput {
            return Some(written.to_owned());
        }
        let is_opposed = self.pass.path.iter().any(|key| key == "not");
        let read = self.patterns.entry((written.to_owned(), is_opposed));
        let read = read.or_insert_with(|| match self.purpose {
            Purpose::Validation => patterns::for_validator(written, is_opposed),
            _ => patterns::for_clients(written),
        });
        read.clone().or_else(|| self.lost())
    }

    fn dialect(&mut self, value: Json<'a>, schema: Json<'a>) -> Option<Text<'a>> {
        let Some(declared) = value.as_str() else {
            return self.mended(value, None);
        };
        if self.purpose == Purpose::Validation && !self.is_root(schema) {
            return None;
        }
        let uri = self.draft.uri();
        let standard = uri.or(Draft::Of2020.uri())?;
        if declared.trim_end_matches('#') == standard.trim_end_matches('#') {
            return Some(value.text().into());
        }
        uri.filter(|_| self.is_root(schema))
            .map(|uri| quote(uri).into())
    }

    /// An object whose keys are names or patterns, and so never keywords.
    fn by_name(&mut self, keyword: &str, all: Json<'a>, place: Place<'a>) -> Option<Text<'a>> {
        if !all.is_object() {
            return self.constraint(all, (all.is_array() && is_empty(all)).then(|| "{}".into()));
        }
        let (mut members, mut respelt) = (Members::of(all), HashSet::new());
        for (name, value) in all.members() {
            self.pass.path.push(name.clone());
            let read = match keyword {
                "dependentRequired" => self.constraint(value, names(value)),
                "dependencies" if value.is_array() || value.is_string() => {
                    self.constraint(value, names(value))
                }
                _ => Some(self.schema(value, place)),
            };
            if keyword == "patternProperties" {
                let pattern = self.pattern(&name);
                let pattern = pattern.and_then(|it| {
                    respelt
                        .insert(it.clone())
                        .then_some(it)
                        .or_else(|| self.lost())
                });
                let stays = pattern.as_deref() == Some(&name);
                members.carry(name, value, read.clone().filter(|_| stays));
                if !stays {
                    self.references.note_moved(value);
                    (pattern.zip(read).into_iter())
                        .for_each(|(pattern, read)| members.add(pattern, read));
                }
            } else {
                members.carry(name, value, read);
            }
            self.pass.path.pop();
        }
        Some(members.finish())
    }

    fn several(&mut self, all: Json<'a>, place: Place<'a>) -> Option<Text<'a>> {
        if is_empty(all) {
            return self.mended(all, None);
        } else if !all.is_array() {
            self.fault(Some("an array"));
            self.references.note_moved(all);
        }
        let read = parts::one_or_many(all).enumerate().map(|(index, one)| {
            self.within(index.to_string().into(), |reader| reader.schema(one, place))
        });
        Some(parts::items(all, &Vec::from_iter(read)))
    }

    /// The value of a keyword that JSON Schema doesn't have. It may hold schemas that are referred
    /// to, as OpenAPI's `components` does, and Ajv looks for identifiers in it.
    fn unknown(&mut self, value: Json<'a>, place: Place<'a>) -> Option<Text<'a>> {
        if value.is_array() {
            let read = value
                .items()
                .map(|item| self.unknown(item, place).unwrap_or("null".into()));
            return Some(parts::items(value, &Vec::from_iter(read)));
        } else if !value.is_object() {
            return self.data(value);
        } else if self.references.is_target(value) {
            return Some(self.schema(value, place));
        }
        let mut members = Members::of(value);
        for (key, inner) in value.members() {
            let must_go = match &*key {
                "$id" | "$anchor" | "$dynamicAnchor" => inner.is_string(),
                "$ref" | "$dynamicRef" => inner.is_string() && self.purpose == Purpose::Validation,
                _ => false,
            };
            let read = self.within(key.clone(), |reader| reader.unknown(inner, place));
            members.carry(key, inner, read.filter(|_| !must_go));
        }
        Some(members.finish())
    }
}

/// An array of distinct names.
fn names(value: Json<'_>) -> Option<Text<'_>> {
    let mut seen = HashSet::new();
    let all = parts::one_or_many(value).filter_map(string);
    let all = Vec::from_iter(all.filter(|name| seen.insert(Json::new(name).canonical())));
    (value.is_array() || !all.is_empty()).then(|| parts::items(value, &all))
}
