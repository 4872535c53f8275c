//! Finds the schema that a `$ref` means, within the same document.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use toolward_protocol::Json;
use url::Url;

const LONGEST_REFERENCE: usize = 1024;
/// References that lead straight on to another this often are taken for a loop.
const LONGEST_CHAIN: usize = 32;
/// The keys under which generators keep schemas by name.
const DEFINITIONS: [&str; 3] = ["$defs", "definitions", "schemas"];
/// What a relative `$id` is resolved against. Nothing is fetched.
const DEFAULT_BASE: &str = "schema://tool/";

/// A value is known by where its text starts.
pub(super) type Address = *const u8;
/// `None` for a name that two different schemas have.
type Named<'a> = HashMap<String, Option<Target<'a>>>;

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) schema: Json<'a>,
    pub(super) base: Json<'a>,
}

pub(super) struct Route<'a> {
    pub(super) target: Target<'a>,
    pub(super) way: Way,
}

pub(super) enum Way {
    /// A well-formed pointer from the root, through these values.
    Pointer(Vec<Address>),
    Anchor,
    /// Valid, but not followed by every validator.
    Indirect,
    /// The reference leads nowhere, but one definition has the name that it ends in.
    ByName,
}

pub(super) struct Routes<'a> {
    root: Json<'a>,
    /// By `$id`, and by `#` and anchor: each as it is written, and as a whole URL.
    identified: Named<'a>,
    defined: Named<'a>,
    /// The URL of each base.
    urls: HashMap<Address, Url>,
    children: HashMap<Address, HashMap<Cow<'a, str>, Json<'a>>>,
    /// By the address of the reference.
    known: HashMap<Address, Option<Rc<Route<'a>>>>,
    pub(super) has_inner_ids: bool,
    pub(super) targets: HashSet<Address>,
}

impl<'a> Routes<'a> {
    pub(super) fn of(root: Json<'a>) -> Self {
        let mut routes = Self {
            root,
            identified: Named::new(),
            defined: Named::new(),
            urls: HashMap::new(),
            children: HashMap::new(),
            known: HashMap::new(),
            has_inner_ids: false,
            targets: HashSet::new(),
        };
        let mut references = Vec::new();
        // Most schemas have neither a reference nor an anchor. A key may also be escaped.
        let marks = ["$ref", "$dynamic", "$anchor", "\\u00"];
        if marks.iter().any(|mark| root.text().contains(mark)) {
            let url = Url::parse(DEFAULT_BASE).map(|url| (address(root), url));
            routes.urls.extend(url);
            routes.survey(root, root, &mut references);
        }
        for (reference, base) in references {
            let route = routes.route(reference, base);
            routes
                .targets
                .extend(route.map(|route| address(route.target.schema)));
        }
        routes
    }

    /// `None` for a reference that leads nowhere, to another document, or round in a loop.
    pub(super) fn find(&mut self, reference: Json<'a>, base: Json<'a>) -> Option<Rc<Route<'a>>> {
        let route = self.route(reference, base)?;
        let mut target = route.target;
        for _ in 0..LONGEST_CHAIN {
            let next = ["$ref", "$dynamicRef"].into_iter().find_map(|key| {
                let next = self.child(target.schema, key)?;
                self.route(next, target.base)
            });
            match next {
                Some(next) => target = next.target,
                None => return Some(route),
            }
        }
        None
    }

    /// Whether `anchor` names `schema`, and no other.
    pub(super) fn is_anchor_of(&self, anchor: &str, schema: Json<'_>) -> bool {
        let only = self
            .identified
            .get(&format!("#{anchor}"))
            .copied()
            .flatten();
        only.is_some_and(|only| address(only.schema) == address(schema))
    }

    pub(super) fn child(&mut self, parent: Json<'a>, key: &str) -> Option<Json<'a>> {
        let children = self.children.entry(address(parent)).or_insert_with(|| {
            let items = parent.items().enumerate();
            let items = items.map(|(index, item)| (index.to_string().into(), item));
            parent.members().chain(items).collect()
        });
        children.get(key).copied()
    }

    /// Finds the names, and each reference with its base.
    fn survey(&mut self, schema: Json<'a>, outer: Json<'a>, found: &mut Vec<(Json<'a>, Json<'a>)>) {
        let base = if is_base(schema) { schema } else { outer };
        let here = Target { schema, base };
        if let Some(id) = schema.string("$id").or_else(|| schema.string("id")) {
            let url = self.identify(id.trim_end_matches('#'), outer, here);
            if address(schema) == address(base) {
                self.urls.extend(url.map(|url| (address(base), url)));
            }
        }
        self.has_inner_ids |= address(base) != address(self.root);
        for (key, value) in schema.members() {
            match (&*key, value.as_str()) {
                ("$ref" | "$dynamicRef", Some(_)) => found.push((value, base)),
                ("$anchor" | "$dynamicAnchor", Some(anchor)) => {
                    _ = self.identify(&format!("#{anchor}"), base, here)
                }
                _ => self.survey(value, base, found),
            }
            if DEFINITIONS.contains(&&*key) {
                for (defined, schema) in value.members() {
                    name(&mut self.defined, &defined, Target { schema, base });
                }
            }
        }
        (schema.items()).for_each(|item| self.survey(item, base, found));
    }

    fn identify(&mut self, id: &str, base: Json<'_>, target: Target<'a>) -> Option<Url> {
        name(&mut self.identified, id, target);
        let url = self.url(id, base)?;
        name(&mut self.identified, url.as_str(), target);
        Some(url)
    }

    fn url(&self, reference: &str, base: Json<'_>) -> Option<Url> {
        let url = self.urls.get(&address(base))?.join(reference).ok();
        url.filter(|url| url.as_str().len() <= LONGEST_REFERENCE)
    }

    /// Generators paste schemas together without regard to their bases, so the bare name will do.
    fn identified(&self, reference: &str, base: Json<'_>) -> Option<Target<'a>> {
        let url = self.url(reference, base);
        let by_url = url.and_then(|url| self.identified.get(url.as_str()));
        *by_url.or_else(|| self.identified.get(reference))?
    }

    fn route(&mut self, reference: Json<'a>, base: Json<'a>) -> Option<Rc<Route<'a>>> {
        if let Some(known) = self.known.get(&address(reference)) {
            return known.clone();
        }
        let text =
            (reference.as_str()).filter(|text| (1..=LONGEST_REFERENCE).contains(&text.len()));
        let route = text.and_then(|text| self.follow(&text, base).or_else(|| self.by_name(&text)));
        let is_schema =
            |schema: Json<'_>| schema.is_object() || matches!(schema.text(), "true" | "false");
        let route = route
            .filter(|route| is_schema(route.target.schema))
            .map(Rc::new);
        self.known.insert(address(reference), route.clone());
        route
    }

    fn follow(&mut self, reference: &str, base: Json<'a>) -> Option<Route<'a>> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !fragment.is_empty() && !fragment.starts_with('/') {
            let target = self.identified(reference, base)?;
            let is_anchor = ["$anchor", "$dynamicAnchor"].into_iter().any(|key| {
                let anchor = self.child(target.schema, key).and_then(Json::as_str);
                anchor.is_some_and(|anchor| anchor == fragment && is_word(fragment))
            });
            let way = if is_anchor && document.is_empty() {
                Way::Anchor
            } else {
                Way::Indirect
            };
            return Some(Route { target, way });
        }
        if !document.is_empty() {
            let (target, _) = self.point(self.identified(document, base)?.schema, fragment)?;
            return Some(Route {
                target,
                way: Way::Indirect,
            });
        }
        // A schema that was pasted into another keeps its `$id`, whichever root its pointers mean.
        let (target, steps) = self
            .point(base, fragment)
            .or_else(|| self.point(self.root, fragment))?;
        let is_plain = is_uri_text(fragment)
            && fragment != "/"
            && !fragment.to_ascii_lowercase().contains("%2f");
        let way = match is_plain && address(base) == address(self.root) {
            true => Way::Pointer(steps),
            false => Way::Indirect,
        };
        Some(Route { target, way })
    }

    /// What a JSON pointer in a URI's fragment leads to, and the values on the way.
    fn point(&mut self, base: Json<'a>, fragment: &str) -> Option<(Target<'a>, Vec<Address>)> {
        let pointer = percent_decode_str(fragment).decode_utf8().ok()?;
        let (mut target, mut steps) = (Target { schema: base, base }, Vec::new());
        for key in pointer.split('/').skip(1).filter(|_| pointer != "/") {
            target.schema =
                self.child(target.schema, &key.replace("~1", "/").replace("~0", "~"))?;
            if self.child(target.schema, "$id").is_some_and(is_base_id) {
                target.base = target.schema;
            }
            steps.push(address(target.schema));
        }
        Some((target, steps))
    }

    /// Generators nest a model's `$defs` under a property, or mix `$defs` up with `definitions`.
    fn by_name(&self, reference: &str) -> Option<Route<'a>> {
        let mut keys = reference.rsplit('/');
        let name = percent_decode_str(keys.next()?).decode_utf8().ok()?;
        let is_local = |key| reference.starts_with('#') && DEFINITIONS.contains(&key);
        let target = (*self.defined.get(&*name)?)?;
        (keys.next().is_none_or(is_local)).then_some(Route {
            target,
            way: Way::ByName,
        })
    }
}

/// Whether `#` stands for this schema in the references inside it.
pub(super) fn is_base(schema: Json<'_>) -> bool {
    schema.get("$id").is_some_and(is_base_id)
}

fn is_base_id(id: Json<'_>) -> bool {
    id.is_string() && !id.text().starts_with("\"#") && id.text() != "\"\""
}

pub(super) fn address(value: Json<'_>) -> Address {
    value.text().as_ptr()
}

fn name<'a>(all: &mut Named<'a>, name: &str, target: Target<'a>) {
    let known = all.entry(name.to_owned()).or_insert(Some(target));
    *known = known.filter(|known| known.schema == target.schema);
}

/// What every draft takes as an anchor.
pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether a URI's path or fragment can be this text.
pub(super) fn is_uri_text(text: &str) -> bool {
    let is_escape = |rest: &str| {
        rest.get(..2)
            .is_some_and(|digits| hex::decode(digits).is_ok())
    };
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:@/?%".contains(c))
        && text.split('%').skip(1).all(is_escape)
}
