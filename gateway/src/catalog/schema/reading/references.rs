//! Makes every `$ref` lead to a schema in the same document, in a way that all validators follow.
//!
//! A plain pointer to a part that stays in its place is kept. Any other target is copied into the
//! root's `$defs`, after which nothing needs an inner `$id`. Those are removed, because the TypeScript
//! client 1.x keeps the identifiers of all tools in one table and fails the list over a clash.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use toolward_protocol::{Json, quote};

use super::{Draft, Place, Reader};
use crate::catalog::parts::Text;

const LONGEST_REFERENCE: usize = 2048;
/// References that lead straight on to another this often are taken for a loop.
const LONGEST_CHAIN: usize = 32;
/// How many times its own size a schema may grow by copies.
const GROWTH: usize = 4;
/// After this many passes every target is copied, which settles the matter.
const MOST_PASSES: usize = 3;
/// The keys under which generators keep schemas by name.
const DEFINITIONS: [&str; 3] = ["$defs", "definitions", "schemas"];

/// A value is known by where its text starts.
type Address = *const u8;
/// `None` for a name that two different schemas have.
type Named<'a> = HashMap<String, Option<Target<'a>>>;

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) schema: Json<'a>,
    pub(super) base: Json<'a>,
}

struct Route<'a> {
    target: Target<'a>,
    way: Way,
}

enum Way {
    /// A well-formed pointer from the root, through these values.
    Pointer(Vec<Address>),
    Anchor,
    /// Valid, but not followed by every validator.
    Indirect,
    /// The reference leads nowhere, but one definition has the name that it ends in.
    ByName,
}

pub(super) struct References<'a> {
    root: Json<'a>,
    /// By `$id`, and by `#` and anchor.
    identified: Named<'a>,
    defined: Named<'a>,
    has_inner_ids: bool,
    children: HashMap<Address, HashMap<Cow<'a, str>, Json<'a>>>,
    /// By the address of the reference.
    routes: HashMap<Address, Option<Rc<Route<'a>>>>,
    targets: HashSet<Address>,
    /// The targets that an earlier pass found out of place.
    displaced: HashSet<Address>,
    passes: usize,
    pass: Pass<'a>,
}

#[derive(Default)]
struct Pass<'a> {
    read: HashSet<Address>,
    moved: HashSet<Address>,
    kept: Vec<Rc<Route<'a>>>,
    copies: HashMap<Address, String>,
    names: HashSet<String>,
    to_copy: Vec<(String, Target<'a>)>,
    copied_bytes: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn reference(&mut self, written: Json<'a>, place: Place<'a>) -> Option<Text<'a>> {
        let references = &mut self.references;
        let route = references.route(written, place.base);
        let Some(route) = route.filter(|route| references.ends(route.target)) else {
            // Another document's address is valid, though no client fetches it.
            if written
                .as_str()
                .is_none_or(|text| text.is_empty() || text.starts_with('#'))
            {
                self.fault(None);
            }
            return if written.is_null() { None } else { self.lost() };
        };
        self.pass.doubts += usize::from(self.is_lossy);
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
            let only = self
                .references
                .identified
                .get(&format!("#{name}"))
                .copied()
                .flatten();
            let is_only = only.is_some_and(|only| address(only.schema) == address(schema));
            let is_twice = key == "$dynamicAnchor" && schema.get("$anchor") == Some(value);
            (
                is_word(&name),
                is_only && !is_twice && self.keeps_anchors() && !place.is_copy,
            )
        };
        if !is_valid {
            self.fault(None);
        }
        (is_valid && stays).then(|| value.text().into())
    }

    fn keeps_anchors(&self) -> bool {
        self.draft >= Draft::Of2019 && !self.references.has_inner_ids && !self.is_lossy
    }
}

impl<'a> References<'a> {
    pub(super) fn of(root: Json<'a>) -> Self {
        let mut references = Self {
            root,
            identified: Named::new(),
            defined: Named::new(),
            has_inner_ids: false,
            children: HashMap::new(),
            routes: HashMap::new(),
            targets: HashSet::new(),
            displaced: HashSet::new(),
            passes: 0,
            pass: Pass::default(),
        };
        let mut written = Vec::new();
        // Most schemas have neither a reference nor an anchor. A key may also be escaped.
        let marks = ["$ref", "$dynamic", "$anchor", "\\u00"];
        if marks.iter().any(|mark| root.text().contains(mark)) {
            references.survey(root, root, &mut written);
        }
        for (reference, base) in written {
            let target = references
                .route(reference, base)
                .map(|route| route.target.schema);
            references.targets.extend(target.map(address));
        }
        references
    }

    /// Finds the names, and each reference with its base.
    fn survey(
        &mut self,
        schema: Json<'a>,
        mut base: Json<'a>,
        found: &mut Vec<(Json<'a>, Json<'a>)>,
    ) {
        if is_base(schema) {
            self.has_inner_ids |= address(schema) != address(self.root);
            base = schema;
        }
        for (key, value) in schema.members() {
            let here = Target { schema, base };
            match (&*key, value.as_str()) {
                ("$ref" | "$dynamicRef", Some(_)) => found.push((value, base)),
                ("$id" | "id", Some(id)) => {
                    name(&mut self.identified, id.trim_end_matches('#'), here)
                }
                ("$anchor" | "$dynamicAnchor", Some(anchor)) => {
                    name(&mut self.identified, &format!("#{anchor}"), here)
                }
                _ => self.survey(value, base, found),
            }
            for (defined, schema) in value.members().take_while(|_| DEFINITIONS.contains(&&*key)) {
                name(&mut self.defined, &defined, Target { schema, base });
            }
        }
        schema
            .items()
            .for_each(|item| self.survey(item, base, found));
    }

    pub(super) fn targets(&self) -> usize {
        self.targets.len()
    }

    pub(super) fn is_target(&self, value: Json<'_>) -> bool {
        self.targets.contains(&address(value))
    }

    pub(super) fn note_read(&mut self, schema: Json<'_>, place: Place<'_>) {
        if !place.is_copy && self.is_target(schema) {
            self.pass.read.insert(address(schema));
        }
    }

    pub(super) fn note_moved(&mut self, value: Json<'_>) {
        self.pass.moved.insert(address(value));
    }

    pub(super) fn next_copy(&mut self) -> Option<(String, Target<'a>)> {
        self.pass.to_copy.pop()
    }

    /// Whether each reference that this pass kept still leads to its target.
    pub(super) fn end_pass(&mut self) -> bool {
        let Pass {
            read, moved, kept, ..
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
        self.displaced.len() == before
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
            let own = self.child(self.root, "$defs");
            let mut numbered = (self.pass.copies.len()..).map(|number| format!("{stem}_{number}"));
            let name = numbered.find(|name| {
                own.and_then(|own| self.child(own, name)).is_none()
                    && self.pass.names.insert(name.clone())
            })?;
            self.pass.to_copy.push((name.clone(), target));
            self.pass.copies.insert(key, name);
        }
        Some(format!("#/$defs/{}", self.pass.copies.get(&key)?))
    }

    /// Whether the references that lead on from `target` come to an end.
    fn ends(&mut self, mut target: Target<'a>) -> bool {
        (0..LONGEST_CHAIN).any(|_| {
            let next = self.child(target.schema, "$ref");
            let next = next.and_then(|next| self.route(next, target.base));
            next.map(|next| target = next.target).is_none()
        })
    }

    fn route(&mut self, reference: Json<'a>, base: Json<'a>) -> Option<Rc<Route<'a>>> {
        if let Some(known) = self.routes.get(&address(reference)) {
            return known.clone();
        }
        let text = reference
            .as_str()
            .filter(|text| (1..=LONGEST_REFERENCE).contains(&text.len()));
        let route = text.and_then(|text| self.follow(&text, base).or_else(|| self.by_name(&text)));
        let is_schema =
            |schema: Json<'_>| schema.is_object() || matches!(schema.text(), "true" | "false");
        let route = route
            .filter(|route| is_schema(route.target.schema))
            .map(Rc::new);
        self.routes.insert(address(reference), route.clone());
        route
    }

    fn follow(&mut self, reference: &str, base: Json<'a>) -> Option<Route<'a>> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let is_local = document.is_empty();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            let target = (*self.identified.get(&format!("#{fragment}"))?)?;
            let is_anchor = ["$anchor", "$dynamicAnchor"].into_iter().any(|key| {
                self.child(target.schema, key)
                    .and_then(Json::as_str)
                    .as_deref()
                    == Some(fragment)
            });
            let way = if is_local && is_anchor && is_word(fragment) {
                Way::Anchor
            } else {
                Way::Indirect
            };
            return Some(Route { target, way });
        }
        let start = if is_local {
            base
        } else {
            let known = self.identified.get(document);
            (*known.or_else(|| self.identified.get(document.rsplit('/').next()?))?)?.schema
        };
        let pointer = percent_decode_str(fragment).decode_utf8().ok()?;
        let pointer = if pointer == "/" { "" } else { &pointer };
        // A schema that was pasted into another keeps its `$id`, whichever root its pointers mean.
        [start, self.root]
            .into_iter()
            .take(1 + usize::from(is_local))
            .find_map(|start| {
                let (mut target, mut steps) = (
                    Target {
                        schema: start,
                        base: start,
                    },
                    Vec::new(),
                );
                for key in pointer.split('/').skip(1) {
                    target.schema =
                        self.child(target.schema, &key.replace("~1", "/").replace("~0", "~"))?;
                    if self.child(target.schema, "$id").is_some_and(is_base_id) {
                        target.base = target.schema;
                    }
                    steps.push(address(target.schema));
                }
                let is_plain = is_uri_text(fragment)
                    && fragment != "/"
                    && !fragment.to_ascii_lowercase().contains("%2f");
                let is_direct = is_local && is_plain && address(start) == address(self.root);
                let way = if is_direct {
                    Way::Pointer(steps)
                } else {
                    Way::Indirect
                };
                Some(Route { target, way })
            })
    }

    /// Generators nest a model's `$defs` under a property, or mix `$defs` up with `definitions`.
    fn by_name(&self, reference: &str) -> Option<Route<'a>> {
        let mut keys = reference.rsplit('/');
        let name = percent_decode_str(keys.next()?).decode_utf8().ok()?;
        let is_local = |key| reference.starts_with('#') && DEFINITIONS.contains(&key);
        let target = self
            .defined
            .get(&*name)
            .filter(|_| keys.next().is_none_or(is_local));
        Some(Route {
            target: (*target?)?,
            way: Way::ByName,
        })
    }

    fn child(&mut self, parent: Json<'a>, key: &str) -> Option<Json<'a>> {
        let children = self.children.entry(address(parent)).or_insert_with(|| {
            let items = parent.items().enumerate();
            let items = items.map(|(index, item)| (index.to_string().into(), item));
            parent.members().chain(items).collect()
        });
        children.get(key).copied()
    }
}

/// Whether `#` stands for this schema in the references inside it.
pub(super) fn is_base(schema: Json<'_>) -> bool {
    schema.get("$id").is_some_and(is_base_id)
}

fn is_base_id(id: Json<'_>) -> bool {
    id.is_string() && !id.text().starts_with("\"#") && id.text() != "\"\""
}

fn address(value: Json<'_>) -> Address {
    value.text().as_ptr()
}

fn name<'a>(all: &mut Named<'a>, name: &str, target: Target<'a>) {
    let known = all.entry(name.to_owned()).or_insert(Some(target));
    *known = known.filter(|known| known.schema == target.schema);
}

/// What every draft takes as an anchor.
fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether a URI's path or fragment can be this text.
fn is_uri_text(text: &str) -> bool {
    let is_escape = |rest: &str| {
        rest.get(..2)
            .is_some_and(|digits| hex::decode(digits).is_ok())
    };
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:@/?%".contains(c))
        && text.split('%').skip(1).all(is_escape)
}
