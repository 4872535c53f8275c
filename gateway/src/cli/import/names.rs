//! Names a new upstream so that its tools and another upstream's can't arrive at one name.

use super::client::Server;
use super::node::Node;
use super::rules::free_name;
use crate::config::is_name_char;

/// All in lower case.
pub(super) struct Names {
    taken: Vec<String>,
    /// Unless it sets one, an upstream's prefix is its name and `_`.
    prefixes: Vec<String>,
    /// The prefixes that the file's servers ask for, so that the order of the file doesn't matter.
    wanted: Vec<String>,
}

impl Names {
    pub(super) fn new(existing: &[(String, Node)], servers: &[Server<'_>]) -> Self {
        let prefixes = existing.iter().map(|(name, entry)| {
            let own = entry.get("prefix").as_str();
            own.map_or_else(
                || prefix_of(name),
                |own| own.replace('.', "_").to_ascii_lowercase(),
            )
        });
        let wanted = servers.iter().map(|it| prefix_of(&usable(it.name)));
        Self {
            taken: Vec::from_iter(existing.iter().map(|(name, _)| name.to_ascii_lowercase())),
            prefixes: prefixes.filter(|prefix| !prefix.is_empty()).collect(),
            wanted: wanted.collect(),
        }
    }

    pub(super) fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(&name.to_ascii_lowercase())
    }

    pub(super) fn take(&mut self, name: &str) {
        self.taken.push(name.to_ascii_lowercase());
        self.prefixes.push(prefix_of(name));
    }

    /// A contested name goes to the longer prefix. So `github_create` would take `github_create_issue`
    /// from `github`, whichever of the two is new.
    pub(super) fn free(&self, base: &str) -> String {
        let would_lose = |name: &str| {
            let own = prefix_of(name);
            self.is_taken(name) || self.prefixes.iter().any(|other| other.starts_with(&own))
        };
        let would_take = |name: &str| {
            let own = prefix_of(name);
            let mut others = self.prefixes.iter().chain(&self.wanted);
            others.any(|other| own.starts_with(other) && own != *other)
        };
        let mut names = (stems(base).into_iter()).map(|stem| free_name(&stem, would_lose));
        (names.find(|name| !would_take(name))).unwrap_or_else(|| free_name(base, would_lose))
    }
}

/// Whether [`Names::free`] could have made `name` of `base`.
pub(super) fn is_made_of(name: &str, base: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_number = |rest: &str| (rest.strip_prefix('-')).is_some_and(|n| n.parse::<u32>().is_ok());
    stems(&base.to_ascii_lowercase()).iter().any(|stem| {
        name.strip_prefix(stem)
            .is_some_and(|rest| rest.is_empty() || is_number(rest))
    })
}

pub(super) fn usable(written: &str) -> String {
    let words = written
        .split(|c| !is_name_char(c))
        .filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("-");
    // The name goes into the names of files.
    name.truncate(100);
    if name.is_empty() {
        "server".to_owned()
    } else {
        name
    }
}

/// The last one gets out from under a prefix that doesn't end in `_`.
fn stems(base: &str) -> [String; 3] {
    let dashed = base.replace('_', "-");
    [base.to_owned(), dashed.clone(), format!("my-{dashed}")]
}

fn prefix_of(name: &str) -> String {
    format!("{}_", name.to_ascii_lowercase())
}
