//! Reads the keywords whose meaning depends on those beside them.

use std::borrow::Cow;
use std::collections::HashSet;

use http::HeaderName;
use toolward_protocol::{Json, array, object, quote};

use super::{Draft, Place, Purpose, Reader};
use crate::catalog::parts::{Members, Text, flag, one_or_many};

const HEADER: &str = "x-mcp-header";
const NULL: &str = r#"{"type":"null"}"#;
/// The keywords beside `type`, `enum` and `const` that can refuse `null`.
const APPLICATORS: [&str; 9] = [
    "anyOf",
    "$ref",
    "$dynamicRef",
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

impl<'a> Reader<'a> {
    pub(super) fn read_idioms(
        &mut self,
        written: Json<'a>,
        schema: &mut Members<'a>,
        place: Place<'a>,
    ) {
        self.read_bound(schema, "exclusiveMinimum", "minimum");
        self.read_bound(schema, "exclusiveMaximum", "maximum");
        self.read_tuple(written, schema);
        read_required(written, schema);
        // Formats aren't checked, so a value would match each of the branches that they tell apart.
        let mut branches = written.get("oneOf").into_iter().flat_map(Json::items);
        if self.purpose == Purpose::Validation && branches.any(|it| it.get("format").is_some()) {
            self.allow_overlap(written, schema);
        }
        read_dynamic_pointer(schema);
        // Arguments are an object in any case, and older clients take no other result.
        if !self.is_root(written) && is_nullable(written) {
            self.admit_null(written, schema);
        }
        if self.purpose == Purpose::ListedInput {
            self.read_header(written, schema, place);
        }
    }

    /// Takes out the keywords that would refuse more because those in `weakened` refuse less.
    pub(super) fn keep_lenient(
        &mut self,
        written: Json<'a>,
        schema: &mut Members<'a>,
        weakened: &[Cow<'_, str>],
    ) {
        let is_weak = |keyword: &str| weakened.iter().any(|weak| weak == keyword);
        let count = |all: Option<Json<'_>>| all.map(|all| all.members().count());
        let lacks_some = |keyword: &str| {
            is_weak(keyword) && count(schema.get(keyword)) != count(written.get(keyword))
        };
        let lacks_keys = lacks_some("properties") || lacks_some("patternProperties");
        let lacks_parts = lacks_keys || APPLICATORS.into_iter().any(is_weak);
        for (keyword, must_go) in [
            ("not", is_weak("not")),
            ("if", is_weak("if")),
            ("maxContains", is_weak("contains")),
            ("additionalProperties", lacks_keys),
            ("unevaluatedProperties", lacks_parts),
            ("unevaluatedItems", lacks_parts),
        ] {
            if must_go {
                self.take(written, schema, keyword);
            }
        }
        if is_weak("oneOf") {
            self.allow_overlap(written, schema);
        }
    }

    fn allow_overlap(&mut self, written: Json<'a>, schema: &mut Members<'a>) {
        let Some(branches) = self.take(written, schema, "oneOf") else {
            return;
        };
        if schema.get("anyOf").is_none() {
            return schema.set("anyOf", branches);
        }
        let others = schema.get("allOf").into_iter().flat_map(Json::items);
        let others = others.map(|other| other.text().to_owned());
        let all = array(others.chain([object().set("anyOf", branches).finish()]));
        schema.set("allOf", all);
    }

    /// Takes a keyword from its place, to which a reference may lead.
    fn take(
        &mut self,
        written: Json<'a>,
        schema: &mut Members<'a>,
        keyword: &str,
    ) -> Option<Text<'a>> {
        let taken = schema.take(keyword)?;
        (written.get(keyword).into_iter()).for_each(|value| self.references.note_moved(value));
        Some(taken)
    }

    /// In draft 4 and OpenAPI 3.0, `exclusive` is a boolean that says how to read `inclusive`.
    fn read_bound(&mut self, schema: &mut Members<'a>, exclusive: &'a str, inclusive: &str) {
        let Some(is_on) = schema
            .get(exclusive)
            .and_then(|value| value.text().parse::<bool>().ok())
        else {
            return;
        };
        schema.take(exclusive);
        let bound = is_on.then(|| schema.take(inclusive)).flatten();
        if self.draft != Draft::Four {
            self.within(exclusive.into(), |reader| reader.fault(bound.as_deref()));
        }
        bound
            .into_iter()
            .for_each(|bound| schema.set(exclusive, bound));
    }

    /// A tuple is `items` and `additionalItems` until 2019-09, and then `prefixItems` and `items`.
    fn read_tuple(&mut self, written: Json<'a>, schema: &mut Members<'a>) {
        let is_old_form = schema.get("items").is_some_and(Json::is_array);
        let (from, to) = match self.draft >= Draft::Of2020 {
            true if is_old_form => {
                self.within("items".into(), |reader| reader.fault(Some("`prefixItems`")));
                // The TypeScript client 1.x knows draft 7 only, where `items` would hold for every item.
                let rest = match self.purpose {
                    Purpose::ListedOutput => "unevaluatedItems",
                    _ => "items",
                };
                (["items", "additionalItems"], ["prefixItems", rest])
            }
            false if !is_old_form && schema.get("prefixItems").is_some() => {
                (["prefixItems", "items"], ["items", "additionalItems"])
            }
            _ => return,
        };
        let taken = from.map(|keyword| self.take(written, schema, keyword));
        for (keyword, value) in to.into_iter().zip(taken) {
            if let Some(value) = value.filter(|_| schema.get(keyword).is_none()) {
                schema.set(keyword, value);
            }
        }
    }

    fn admit_null(&mut self, written: Json<'a>, schema: &mut Members<'a>) {
        if let Some(only) = schema.take("const") {
            schema.set("enum", array([only]));
        }
        let add = |schema: &mut Members<'a>, keyword, null: &str| {
            let all = Vec::from_iter(
                schema
                    .get(keyword)
                    .into_iter()
                    .flat_map(one_or_many)
                    .map(Json::text),
            );
            if !all.is_empty() && !all.contains(&null) {
                let all = array(all.into_iter().chain([null]));
                schema.set(keyword, all);
            }
        };
        add(schema, "type", "\"null\"");
        add(schema, "enum", "null");
        if APPLICATORS[1..]
            .iter()
            .any(|keyword| schema.get(keyword).is_some())
        {
            let otherwise = APPLICATORS.into_iter().fold(object(), |all, keyword| {
                all.put(keyword, self.take(written, schema, keyword))
            });
            schema.set("anyOf", array([otherwise.finish()]));
        }
        add(schema, "anyOf", NULL);
    }

    /// A 2026-07-28 client leaves out a tool with a mark that breaks the rules of "Custom Headers
    /// from Tool Parameters". The gateway writes the upstream's headers itself, so the mark can go.
    fn read_header(&mut self, written: Json<'a>, schema: &mut Members<'a>, place: Place<'a>) {
        let Some(mark) = schema.get(HEADER) else {
            return;
        };
        let is_plain = |kind: Option<Json<'_>>| {
            matches!(
                kind.and_then(Json::as_str).as_deref(),
                Some("string" | "integer" | "boolean")
            )
        };
        let name = mark
            .as_str()
            .and_then(|name| name.parse::<HeaderName>().ok());
        let is_placed = place.is_argument
            && !self.is_root(written)
            && name.is_some_and(|name| self.pass.headers.insert(name.to_string()));
        if !is_placed || !is_plain(schema.get("type")) {
            schema.take(HEADER);
            if !is_placed || !is_plain(written.get("type")) {
                self.within(HEADER.into(), |reader| reader.fault(None));
            }
        }
    }
}

/// Draft 3 has `required: true` in the property's own schema.
fn read_required<'a>(written: Json<'a>, schema: &mut Members<'a>) {
    let is_required = |property: Json<'_>| property.get("required").and_then(flag) == Some(true);
    let properties = written.object("properties").members();
    let marked = properties.filter(|(_, property)| is_required(*property));
    let marked = Vec::from_iter(marked.map(|(name, _)| quote(&name)));
    if !marked.is_empty() {
        let listed = schema.get("required").into_iter().flat_map(Json::items);
        let mut seen = HashSet::new();
        let all = listed.map(Json::canonical).chain(marked);
        let all = array(all.filter(|name| seen.insert(name.clone())));
        schema.set("required", all);
    }
}

/// A `$dynamicRef` that names no anchor is a `$ref`, but Ajv takes it to mean the root.
fn read_dynamic_pointer(schema: &mut Members<'_>) {
    let pointer = schema.get("$dynamicRef").and_then(Json::as_str);
    if pointer.is_some_and(|pointer| pointer == "#" || pointer.starts_with("#/"))
        && let Some(pointer) = schema.take("$dynamicRef")
        && schema.get("$ref").is_none()
    {
        schema.set("$ref", pointer);
    }
}

/// OpenAPI 3.0 ignores what stands beside a `$ref`, so generators also put the mark in a branch.
fn is_nullable(schema: Json<'_>) -> bool {
    let is_mark = |(key, value): (Cow<'_, str>, Json<'_>)| {
        matches!(&*key, "nullable" | "x-nullable") && flag(value) == Some(true)
    };
    let marked = |keyword| {
        let branches = schema.get(keyword).into_iter().flat_map(Json::items);
        branches.filter(move |branch| branch.members().any(is_mark))
    };
    schema.text().contains("nullable")
        && (schema.members().any(is_mark)
            || marked("allOf").any(|branch| branch.get("type").is_none())
            // Null would match both branches, and so fail.
            || marked("oneOf").nth(1).is_some())
}
