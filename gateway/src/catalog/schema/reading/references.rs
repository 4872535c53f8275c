//! Makes every `$ref` lead to a schema in the same document, in a way that all validators follow.
//!
//! A plain pointer to a part that stays in its place is kept. Any other target is copied into the
//! root's `$defs`, after which nothing needs an inner `$id`. Those are removed, because the TypeScript
//! client 1.x keeps the identifiers of all tools in one table and fails the list over a clash.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use toolward_protocol::{Json, quote};

use super::routes::{Address, Route, Routes, Target, Way, address, is_uri_text, is_word};
use super::{Draft, Place, Purpose, Reader};
use crate::catalog::parts::Text;

/// How many times its own size a schema may grow by copies.
const GROWTH: usize = 4;
/// After this many passes every target is copied and taken for weakened, which settles the matter.
const MOST_PASSES: usize = 8;

pub(super) struct References<'a> {
    root: Json<'a>,
    routes: Routes<'a>,
    /// The targets that an earlier pass found out of place.
    displaced: HashSet<Address>,
    /// The targets in which a constraint is left out.
    weakened: HashSet<Address>,
    passes: usize,
    pass: Pass<'a>,
}

#[derive(Default)]
struct Pass<'a> {
    read: HashSet<Address>,
    moved: HashSet<Address>,
    kept: Vec<Rc<Route<'a>>>,
    copies: HashMap<Address, String>,
    /// The number in the next copy's name.
    number: usize,
    to_copy: Vec<(String, Target<'a>)>,
    copied_bytes: usize,
    has_weakened_more: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn reference(&mut self, written: Json<'a>, place: Place<'a>) -> Option<Text<'a>> {
        let Some(route) = self.references.routes.find(written, place.base) else {
            // Another document's address is valid, though no client fetches it.
            if written.as_str().is_none_or(|text| text.starts_with('#')) {
                self.fault(None);
            } else {
                self.pass.refers_outside = true;
            }
            return if written.is_null() { None } else { self.lost() };
        };
        self.pass.doubts += usize::from(self.references.may_be_weakened(route.target));
        let is_direct = match route.way {
            Way::Pointer(_) => true,
            Way::Anchor => self.keeps_anchors() && !self.is_root(route.target.schema),
            Way::Indirect | Way::ByName => false,
        };
        if is_direct && self.references.keep(&route) {
            return Some(written.text().into());
        }
        let Some(pointer) = self.references.copy(route.target, &written.as_str()?) else {
            return self.lost();
        };
        let read = quote(&pointer);
        if matches!(route.way, Way::ByName) {
            self.fault(Some(&read));
        }
        Some(read.into())
    }

    /// The value of `$id`, `$anchor` or `$dynamicAnchor`, if it can stay.
    pub(super) fn identifier(
        &mut self,
        key: &str,
        value: Json<'a>,
        schema: Json<'a>,
        place: Place<'a>,
    ) -> Option<Text<'a>> {
        let name = value.as_str().unwrap_or_default();
        let (is_valid, stays) = if key == "$id" {
            let name = name.strip_suffix('#').unwrap_or(&name);
            // Ajv would take an `$id` under json-schema.org for the meta-schema that it has there.
            let is_url = || {
                url::Url::parse(name)
                    .is_ok_and(|url| url.has_host() && !name.contains("json-schema.org"))
            };
            (
                value.is_string() && (self.draft < Draft::Of2019 || !name.contains('#')),
                self.is_root(schema) && is_uri_text(name) && (is_word(name) || is_url()),
            )
        } else {
            let is_only = self.references.routes.is_anchor_of(&name, schema);
            let is_twice = key == "$dynamicAnchor" && schema.get("$anchor") == Some(value);
            (
                is_word(&name.replacen('_', "a", 1)),
                is_word(&name) && is_only && !is_twice && self.keeps_anchors() && !place.is_copy,
            )
        };
        if !is_valid {
            self.fault(None);
        }
        (is_valid && stays).then(|| value.text().into())
    }

    fn keeps_anchors(&self) -> bool {
        // The gateway's bound on a schema's cost follows pointers only.
        self.purpose != Purpose::Validation
            && self.draft >= Draft::Of2019
            && !self.references.routes.has_inner_ids
            && !self.is_lossy
    }
}

impl<'a> References<'a> {
    pub(super) fn of(root: Json<'a>) -> Self {
        Self {
            root,
            routes: Routes::of(root),
            displaced: HashSet::new(),
            weakened: HashSet::new(),
            passes: 0,
            pass: Pass::default(),
        }
    }

    pub(super) fn targets(&self) -> usize {
        self.routes.targets.len()
    }

    pub(super) fn is_target(&self, value: Json<'_>) -> bool {
        self.routes.targets.contains(&address(value))
    }

    pub(super) fn note_read(&mut self, schema: Json<'_>, place: Place<'_>) {
        if !place.is_copy && self.is_target(schema) {
            self.pass.read.insert(address(schema));
        }
    }

    pub(super) fn note_moved(&mut self, value: Json<'_>) {
        self.pass.moved.insert(address(value));
    }

    pub(super) fn note_weakened(&mut self, schema: Json<'_>) {
        if self.is_target(schema) && self.weakened.insert(address(schema)) {
            self.pass.has_weakened_more = self.passes < MOST_PASSES;
        }
    }

    fn may_be_weakened(&self, target: Target<'_>) -> bool {
        self.passes >= MOST_PASSES || self.weakened.contains(&address(target.schema))
    }

    pub(super) fn next_copy(&mut self) -> Option<(String, Target<'a>)> {
        self.pass.to_copy.pop()
    }

    /// Whether the pass found no target to be out of place or weakened that wasn't known to be.
    pub(super) fn end_pass(&mut self) -> bool {
        let Pass {
            read,
            moved,
            kept,
            has_weakened_more,
            ..
        } = std::mem::take(&mut self.pass);
        let before = self.displaced.len();
        for route in kept {
            let target = address(route.target.schema);
            let is_cut = matches!(&route.way, Way::Pointer(steps) if steps.iter().any(|step| moved.contains(step)));
            if is_cut || !read.contains(&target) {
                self.displaced.insert(target);
            }
        }
        self.passes += 1;
        self.displaced.len() == before && !has_weakened_more
    }

    fn keep(&mut self, route: &Rc<Route<'a>>) -> bool {
        let stays =
            self.passes < MOST_PASSES && !self.displaced.contains(&address(route.target.schema));
        self.pass.kept.extend(stays.then(|| route.clone()));
        stays
    }

    /// The pointer to a copy of `target`, which is named after the end of `reference`.
    fn copy(&mut self, target: Target<'a>, reference: &str) -> Option<String> {
        let key = address(target.schema);
        if key == address(self.root) {
            return Some("#".to_owned());
        } else if !self.pass.copies.contains_key(&key) {
            self.pass.copied_bytes += target.schema.text().len();
            if self.pass.copied_bytes > GROWTH * self.root.text().len() {
                return None;
            }
            let end = reference.rsplit(['/', '#']).next()?.chars();
            let stem = String::from_iter(end.filter(char::is_ascii_alphanumeric).take(40));
            let own = self.routes.child(self.root, "$defs");
            let name = loop {
                let name = format!("{stem}_{}", self.pass.number);
                self.pass.number += 1;
                if own.and_then(|own| self.routes.child(own, &name)).is_none() {
                    break name;
                }
            };
            self.pass.to_copy.push((name.clone(), target));
            self.pass.copies.insert(key, name);
        }
        Some(format!("#/$defs/{}", self.pass.copies.get(&key)?))
    }
}
