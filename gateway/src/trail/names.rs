//! The names that clients see today, for records that don't say what their caller called a tool.

use std::collections::HashMap;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use toolward_policy::{Kind, Policy, Target};

use crate::audit::IsNamed;
use crate::config::Config;

/// It goes by the prefixes and each `rename`, and asks no upstream, so it also knows a tool that is gone.
pub(crate) fn client_names(config: &Config, policy: Arc<Policy>) -> IsNamed {
    let prefixes = (config.upstreams.iter()).map(|it| (it.name.clone(), it.prefix.clone()));
    let prefixes: HashMap<_, _> = prefixes.collect();
    Box::new(move |target: Target<'_>, wanted: &str| {
        let own = match target.kind {
            Kind::Tool => (policy.tool(target.upstream, target.name).rename).unwrap_or(target.name),
            Kind::Prompt => target.name,
            Kind::Resource | Kind::Ask => return false,
        };
        let prefix = prefixes.get(target.upstream).map_or("", String::as_str);
        ["", prefix].iter().any(|prefix| {
            wanted.strip_prefix(prefix) == Some(own) || ends_in_digest_of(wanted, prefix, own)
        })
    })
}

/// The catalog gives such a name to one that is too long, or has characters that models refuse.
fn ends_in_digest_of(wanted: &str, prefix: &str, own: &str) -> bool {
    let mut start = [0; 4];
    let digits = wanted.rsplit('_').next().unwrap_or_default();
    hex::decode_to_slice(digits, &mut start).is_ok()
        && (digest(&SHA256, [prefix, own].concat().as_bytes()).as_ref()).starts_with(&start)
}
