//! The addresses of a company's package mirrors, as a child may have them.
//!
//! An address with credentials is passed on without them. If it were withheld, npx or uvx would
//! install whatever has the package's name in the public registry.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use parking_lot::Mutex;
use url::{Position, Url};

const MIRRORS: [&str; 8] = [
    "NPM_CONFIG_REGISTRY",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_PYTHON_INSTALL_MIRROR",
];

/// npm also has a variable for each scope, such as `npm_config_@corp:registry`.
pub(super) fn is_mirror(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    MIRRORS.contains(&name.as_str())
        || name.starts_with("NPM_CONFIG_@") && name.ends_with(":REGISTRY")
}

/// The variable's addresses without their credentials. `None` if those can't be told from the rest.
pub(super) fn for_child(name: &str, value: &OsStr) -> Option<OsString> {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let value = value.to_str()?;
    let entries = value.split_whitespace();
    let bare: Option<Vec<_>> = entries.clone().map(without_credentials).collect();
    if bare.as_ref().is_some_and(|bare| entries.eq(bare)) {
        return Some(value.into());
    }
    if WARNED.lock().insert(name.to_owned()) {
        let withheld = match bare {
            Some(_) => "the credentials in",
            None => "the malformed",
        };
        tracing::warn!(
            "children don't get {withheld} {name}; set it in the `env` of an upstream that needs it"
        );
    }
    Some(bare?.join(" ").into())
}

/// An entry is a path, a URL, or uv's `NAME=URL`.
fn without_credentials(entry: &str) -> Option<String> {
    if !entry.contains(['@', '?', '#']) {
        return Some(entry.to_owned());
    }
    let label = entry.split_once('=').map(|(label, _)| label);
    let label = label.filter(|label| !label.contains([':', '/', '@']));
    let (label, address) = entry.split_at_checked(label.map_or(0, |label| label.len() + 1))?;
    let mut url = Url::parse(address).ok()?;
    // A password with a bare `/`, `?` or `#` in it would pass for a host or a port, and a path.
    let before_at = address.split_once("://")?.1.rsplit_once('@');
    let may_have_password = before_at.is_some_and(|(user, _)| user.contains(':'));
    if may_have_password && url[Position::BeforePath..].contains('@') {
        return None;
    }
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(format!("{label}{url}"))
}
