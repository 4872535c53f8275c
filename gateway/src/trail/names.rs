//! The names that clients see today, for records that have only one of a tool's two names.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolward_policy::{Kind, Policy, Target};

use crate::audit::{ClientNames, fits};
use crate::catalog::ends_in_digest_of;
use crate::config::Config;

/// It goes by the prefixes and each `rename`, and asks no upstream, so it also knows a tool that is gone.
pub(crate) struct Names {
    /// By upstream.
    prefixes: BTreeMap<String, String>,
    renames: Vec<Rename>,
}

struct Rename {
    upstream: String,
    from: String,
    to: String,
}

impl Names {
    pub(crate) fn new(config: &Config, policy: &Policy) -> Arc<Self> {
        let prefixes = (config.upstreams.iter()).map(|it| (it.name.clone(), it.prefix.clone()));
        Arc::new(Self {
            prefixes: prefixes.collect(),
            renames: renames(policy),
        })
    }

    pub(crate) fn is_upstream(&self, name: &str) -> bool {
        self.prefixes.contains_key(name)
    }

    fn renames_at(&self, kind: Kind, upstream: &str) -> impl Iterator<Item = &Rename> {
        (self.renames.iter()).filter(move |it| kind == Kind::Tool && it.upstream == upstream)
    }
}

impl ClientNames for Names {
    fn is_named(&self, target: Target, pattern: &str) -> bool {
        let mut renames = self.renames_at(target.kind, target.upstream);
        let own = (renames.find(|it| it.from == target.name)).map_or(target.name, |it| &it.to);
        let prefix = self
            .prefixes
            .get(target.upstream)
            .map_or("", String::as_str);
        matches!(target.kind, Kind::Tool | Kind::Prompt)
            && ["", prefix].into_iter().any(|prefix| {
                fits(pattern, &[prefix, own].concat()) || ends_in_digest_of(pattern, prefix, own)
            })
    }

    /// As in the catalog, the name goes to the upstreams with the longest prefix.
    fn meant_by<'a>(&'a self, kind: Kind, called: &'a str) -> Vec<Target<'a>> {
        let claims = (self.prefixes.iter())
            .filter(|_| matches!(kind, Kind::Tool | Kind::Prompt))
            .filter_map(|(upstream, prefix)| Some((upstream, called.strip_prefix(prefix)?)));
        let shortest = claims.clone().map(|(_, own)| own.len()).min();
        let claims = claims.filter(|(_, own)| Some(own.len()) == shortest);
        Vec::from_iter(claims.map(|(upstream, own)| {
            let rename = self.renames_at(kind, upstream).find(|it| it.to == own);
            let name = rename.map_or(own, |it| &it.from);
            Target {
                kind,
                upstream,
                name,
            }
        }))
    }
}

fn renames(policy: &Policy) -> Vec<Rename> {
    let rename = |(tool, to): (Target, &str)| Rename {
        upstream: tool.upstream.to_owned(),
        from: tool.name.to_owned(),
        to: to.to_owned(),
    };
    policy.renames().map(rename).collect()
}
