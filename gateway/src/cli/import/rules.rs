//! What the policy needs for an imported server.

use toolward_policy::Caller;
use toolward_protocol::quote;

use super::hidden::{Hidden, glob_matches};
use super::node::Node;
use super::plan::Gateway;

/// The rules of a policy, and those that the import adds.
pub(super) struct Rules<'a> {
    pub existing: &'a [Node],
    pub added: Vec<Node>,
}

impl Rules<'_> {
    /// Lets the gateway's `groups` use the upstream.
    pub(super) fn allow(&mut self, upstream: &str, gateway: &Gateway) {
        if gateway.groups.is_empty() {
            return;
        }
        let mut who = vec![("groups", Node::list(&gateway.groups))];
        // Any of several issuers could claim the group, so only the gateway's own keys count.
        if gateway.outline.oauth_issuers.len() > 1 {
            who.push(("issuers", Node::list([Caller::KEY_ISSUER])));
        }
        let rule = vec![
            ("who", Node::map(who)),
            ("allow", everything(upstream, "elicitation")),
        ];
        self.add(&format!("use-{upstream}"), rule);
    }

    pub(super) fn deny_all(&mut self, name: &str, upstream: &str) {
        self.add(name, vec![("deny", everything(upstream, "*"))]);
    }

    /// Denies to everybody what the client hid. A narrower allow would not do, since another rule may
    /// allow `*/*`.
    pub(super) fn hide(&mut self, upstream: &str, hidden: &Hidden) {
        // A pattern can't hold these as plain characters, so a condition compares such names.
        let is_plain =
            |name: &&String| !name.is_empty() && !name.contains(['*', ',', '{', '|', '?']);
        let (plain, odd): (Vec<_>, Vec<_>) = hidden.except.iter().partition(is_plain);
        let mut deny = |name: &str, tools: &[&str], when: Option<String>| {
            let patterns = Node::list(tools.iter().map(|tool| format!("{upstream}/{tool}")));
            let mut rule = vec![("deny", Node::map([("tools", patterns)]))];
            rule.extend(when.map(|when| ("when", Node::Text(when))));
            self.add(&format!("{upstream}-{name}"), rule);
        };
        let is_among = |names: Vec<&String>| {
            let names = Vec::from_iter(names.into_iter().map(|name| literal(name)));
            format!("tool.name in [{}]", names.join(", "))
        };
        if let Some(only) = &hidden.only {
            let when =
                (!only.is_empty()).then(|| format!("!({})", is_among(only.iter().collect())));
            deny("only-listed-tools", &["*"], when);
        }
        if !plain.is_empty() {
            deny(
                "hidden-tools",
                &Vec::from_iter(plain.iter().map(|name| name.as_str())),
                None,
            );
        }
        if !odd.is_empty() {
            deny("hidden-tools", &["*"], Some(is_among(odd)));
        }
        if !hidden.like.is_empty() {
            let names = Vec::from_iter(hidden.like.iter().map(|name| as_regex(name)));
            let when = format!(
                "tool.name.matches({})",
                literal(&format!("^({})$", names.join("|")))
            );
            deny("denied-tools", &["*"], Some(when));
        }
    }

    /// The names of the existing rules that allow something of the upstream through a `*`.
    pub(super) fn reaching(&self, upstream: &str) -> Vec<&str> {
        let reaches = |rule: &&Node| {
            let mut patterns = rule
                .get("allow")
                .members()
                .iter()
                .flat_map(|(_, list)| list.texts());
            !rule.get("shadow").is("true")
                && patterns.any(|pattern| {
                    let owner = pattern.split('/').next().unwrap_or(pattern);
                    owner.contains('*') && glob_matches(owner, upstream)
                })
        };
        let rules = self.existing.iter().filter(reaches);
        rules.filter_map(|rule| rule.word("name")).collect()
    }

    /// Adds the rule under a free name, unless the policy has it already.
    fn add(&mut self, name: &str, body: Vec<(&str, Node)>) {
        let is_same = |rule: &Node| {
            let mut settings = ["who", "allow", "deny", "when", "shadow"].into_iter();
            settings.all(|key| {
                let wanted = body.iter().find(|(own, _)| *own == key);
                rule.get(key) == wanted.map_or(&Node::Null, |(_, value)| value)
            })
        };
        if self.existing.iter().any(is_same) {
            return;
        }
        let name = free_name(name, |name| {
            (self.existing.iter().chain(&self.added)).any(|rule| rule.word("name") == Some(name))
        });
        let members = std::iter::once(("name", Node::Text(name))).chain(body);
        self.added.push(Node::map(members));
    }
}

/// `base`, or else the first of `base-2`, `base-3` and so on that isn't taken.
pub(super) fn free_name(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    let mut names = std::iter::once(base.to_owned()).chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

fn everything(upstream: &str, asks: &str) -> Node {
    let kinds = [
        ("tools", "*"),
        ("resources", "*"),
        ("prompts", "*"),
        ("asks", asks),
    ];
    Node::map(kinds.map(|(kind, name)| (kind, Node::list([format!("{upstream}/{name}")]))))
}

/// A CEL string. JSON's strings are CEL's too, but single quotes read better inside YAML's double ones.
fn literal(text: &str) -> String {
    match text.contains(|c: char| c.is_control() || c == '\'' || c == '\\') {
        true => quote(text),
        false => format!("'{text}'"),
    }
}

/// See [`Hidden::like`].
fn as_regex(name: &str) -> String {
    let part = |c: char| match c {
        '*' => ".*".to_owned(),
        '-' | '0'..='9' | 'A'..='Z' | 'a'..='z' => c.to_string(),
        _ => "[^A-Za-z0-9-]".to_owned(),
    };
    name.chars().map(part).collect()
}
