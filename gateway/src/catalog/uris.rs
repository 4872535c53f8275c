//! Where URIs stand in what an upstream writes, and how one is qualified with its upstream's name.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use toolward_protocol::{Json, array, quote};
use url::Url;

const UI: &str = "ui://";
/// Between an upstream's name and its percent-encoded URI. No URI begins with a colon.
const ENCODED: &str = "+:";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'/')
    .remove(b'_')
    .remove(b'~');

/// Where a JSON value has URIs. A member that is an array stands for each of its items.
pub(crate) enum Place {
    Here,
    Within(&'static [(&'static str, Place)]),
    /// In a block of content: a `resource_link`, or an embedded resource.
    Block,
}

use Place::{Block, Here, Within};

/// A tool's page in its `_meta`: as MCP Apps names it, as its drafts did, and as OpenAI's SDK does.
const PAGE: Place = Within(&[
    ("ui", Within(&[("resourceUri", Here)])),
    ("ui/resourceUri", Here),
    ("openai/outputTemplate", Here),
]);
const IN_BLOCK: &[(&str, Place)] = &[("uri", Here), ("resource", Place::IN_RESOURCE)];

impl Place {
    /// In a resource's contents, or the params of its update.
    pub(crate) const IN_RESOURCE: Self = Within(&[("uri", Here)]);
    pub(super) const IN_TOOL: Self = Within(&[("_meta", PAGE)]);
    /// In the result of a call, a prompt or a read.
    pub(crate) const IN_RESULT: Self = Within(&[
        ("content", Block),
        ("messages", Within(&[("content", Block)])),
        ("contents", Self::IN_RESOURCE),
        ("_meta", PAGE),
    ]);

    pub(crate) fn each(&self, json: Json<'_>, mut visit: impl FnMut(&str)) {
        self.respell(json, &mut |uri| {
            visit(uri);
            None
        });
    }

    /// `json` with each URI for which `spell` gives another. `None` if there is no such URI.
    pub(crate) fn respell(
        &self,
        json: Json<'_>,
        spell: &mut impl FnMut(&str) -> Option<String>,
    ) -> Option<String> {
        let places = match self {
            Here => return spell(&json.as_str()?).map(|uri| quote(&uri)),
            Within(places) => *places,
            // Most results are one block of text, which needn't be read to its end.
            Block if json.text().starts_with(r#"{"type":"text","#) => return None,
            Block => IN_BLOCK,
        };
        let mut edit = None;
        for (key, value) in json.members() {
            if let Some((key, place)) = places.iter().find(|(name, _)| *name == key)
                && let Some(changed) = place.respell_member(value, spell)
            {
                edit = Some(edit.unwrap_or_else(|| json.edit()).set(key, changed));
            }
        }
        Some(edit?.finish())
    }

    fn respell_member(
        &self,
        value: Json<'_>,
        spell: &mut impl FnMut(&str) -> Option<String>,
    ) -> Option<String> {
        if !value.is_array() {
            return self.respell(value, spell);
        }
        let changed = (value.items().enumerate())
            .filter_map(|(index, item)| Some((index, self.respell(item, spell)?)));
        let mut changed = Vec::from_iter(changed).into_iter().peekable();
        changed.peek()?;
        Some(array(value.items().enumerate().map(|(index, item)| {
            (changed.next_if(|(at, _)| *at == index))
                .map_or(Cow::Borrowed(item.text()), |(_, text)| text.into())
        })))
    }
}

/// Whether `uri` is in the scheme that MCP Apps reserves.
pub(super) fn is_ui(uri: &str) -> bool {
    has_scheme(uri, UI)
}

/// Whether a client may fetch `uri` by itself, or show it to a person.
pub(super) fn is_web(uri: &str) -> bool {
    has_scheme(uri, "https://") || has_scheme(uri, "http://")
}

pub(super) fn has_scheme(uri: &str, scheme: &str) -> bool {
    (uri.get(..scheme.len())).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
}

/// Each upstream's name, and what stands for it in a qualified URI.
pub(super) struct Labels(Vec<(String, String)>);

impl Labels {
    /// A client that parses a URI puts its scheme in lower case, so labels that would then be the
    /// same end in a digest of the name.
    pub(super) fn new<'a>(upstreams: impl Iterator<Item = &'a str>) -> Self {
        let plain = Vec::from_iter(upstreams.map(|name| (name, as_scheme(name))));
        Self(Vec::from_iter(plain.iter().map(|(name, label)| {
            let is_shared = (plain.iter())
                .any(|(other, theirs)| other != name && theirs.eq_ignore_ascii_case(label));
            let label = if is_shared {
                let hash = hex::encode(digest(&SHA256, name.as_bytes()));
                format!("{label}.{hash:.8}")
            } else {
                label.clone()
            };
            ((*name).to_owned(), label)
        })))
    }

    /// `NAME+URI`. Hosts show an App's page only if its URI begins with `ui://`, so there the name
    /// comes after the scheme.
    pub(super) fn qualified(&self, upstream: &str, uri: &str) -> String {
        let (scheme, rest) = split_ui(uri);
        format!("{scheme}{}+{rest}", self.of(upstream))
    }

    /// A resource's URI in a list, by [`Naming`](super::offers::Naming). Python's SDK rejects a whole list
    /// over one URI that it can't parse, such as a relative one.
    pub(super) fn listed(&self, upstream: &str, uri: &str) -> [String; 2] {
        let encoded = || with_prefix(&format!("{}{ENCODED}", self.of(upstream)), uri);
        let reads_as_encoded =
            is_encoded(uri) && (self.unqualified(uri)).is_some_and(|(name, _)| name == upstream);
        if Url::parse(uri).is_err() || reads_as_encoded {
            return [encoded(), encoded()];
        }
        let spelt = Some(self.qualified(upstream, uri)).filter(|spelt| Url::parse(spelt).is_ok());
        [uri.to_owned(), spelt.unwrap_or_else(encoded)]
    }

    /// The upstream that a qualified URI names, and that upstream's own URI.
    pub(super) fn unqualified(&self, uri: &str) -> Option<(&str, String)> {
        let (scheme, rest) = split_ui(uri);
        let (written, own) = rest.split_once('+')?;
        let (upstream, _) = (self.0.iter().find(|(name, _)| name == written))
            .or_else(|| (self.0.iter()).find(|(_, label)| label.eq_ignore_ascii_case(written)))?;
        let own = match encoded_prefix(uri).and_then(|prefix| uri.strip_prefix(prefix)) {
            Some(encoded) => percent_decode_str(encoded).decode_utf8().ok()?.into_owned(),
            None => format!("{scheme}{own}"),
        };
        Some((upstream, own))
    }

    fn of<'a>(&'a self, upstream: &'a str) -> &'a str {
        (self.0.iter().find(|(name, _)| name == upstream)).map_or(upstream, |(_, label)| label)
    }
}

/// Whether `uri` is `NAME+:TEXT`, the qualified form that any text has once it is percent-encoded.
pub(super) fn is_encoded(uri: &str) -> bool {
    encoded_prefix(uri).is_some()
}

fn encoded_prefix(uri: &str) -> Option<&str> {
    let prefix = uri.get(..uri.find([':', '+'])? + ENCODED.len());
    prefix.filter(|prefix| prefix.ends_with(ENCODED))
}

/// What a client put before `own` to spell it as `spelt`, in any form. Empty for a plain URI.
pub(crate) fn prefix_of<'a>(spelt: &'a str, own: &str) -> &'a str {
    (encoded_prefix(spelt).filter(|_| spelt != own))
        .or_else(|| spelt.strip_suffix(own))
        .or_else(|| spelt.strip_suffix(split_ui(own).1))
        .unwrap_or_default()
}

/// Spells `uri` with what [`prefix_of`] gave.
pub(crate) fn with_prefix(prefix: &str, uri: &str) -> String {
    if prefix.ends_with(ENCODED) {
        return format!("{prefix}{}", utf8_percent_encode(uri, RESERVED));
    }
    let has_scheme = prefix.starts_with(UI);
    format!("{prefix}{}", if has_scheme { split_ui(uri).1 } else { uri })
}

fn split_ui(uri: &str) -> (&str, &str) {
    uri.strip_prefix(UI).map_or(("", uri), |rest| (UI, rest))
}

/// An upstream's name as the start of a scheme, which begins with a letter and has no `_` (RFC 3986,
/// section 3.1). Python's SDK rejects a whole result over one URI that it can't parse.
fn as_scheme(upstream: &str) -> String {
    let begins_well = upstream.starts_with(|c: char| c.is_ascii_alphabetic());
    let start = if begins_well { "" } else { "x." };
    format!("{start}{}", upstream.replace('_', "."))
}

#[cfg(test)]
mod tests {
    use super::{Labels, prefix_of, with_prefix};

    const NAMES: [&str; 9] = [
        "a",
        "my_files",
        "1password",
        "x_1password",
        "GitHub",
        "Docs",
        "docs",
        "_",
        "ui",
    ];

    #[test]
    fn a_qualified_uri_is_valid_and_leads_back_to_its_upstream_after_a_client_has_parsed_it() {
        let uris = ["file:///a+b", "ui://app/page", "ui://a+b", "a+x:y", "urn:x"];
        let labels = Labels::new(NAMES.into_iter());
        for (name, own) in NAMES.iter().flat_map(|name| uris.map(|own| (*name, own))) {
            let spelt = labels.qualified(name, own);
            let parsed = url::Url::parse(&spelt).unwrap();

            assert_eq!(spelt.starts_with("ui://"), own.starts_with("ui://"));
            for spelt in [&spelt, parsed.as_str(), &format!("{name}+{own}")] {
                let back = labels.unqualified(spelt);
                assert_eq!(back, Some((name, own.to_owned())));
                assert_eq!(with_prefix(prefix_of(spelt, own), own), spelt);
            }
        }
    }
}
