//! The settings with which a client turns a whole server off. Each error says why the server is left out.

use super::client::Server;
use super::hidden::glob_matches;
use super::node::Node;
use super::settings::Layer;

/// The switches that go by the server's name.
pub(super) fn check_name(server: &Server<'_>, layers: &[Layer<'_>]) -> Result<(), String> {
    let key = layers.iter().find_map(|layer| switched_off(server, *layer));
    let key = key.or_else(|| is_plugin_off(server, layers).then_some("enabledPlugins"));
    key.map_or(Ok(()), |key| Err(format!("`{key}` turns it off")))
}

/// Claude Code's lists of servers by name, command or URL. `filled` is the entry with its values filled in.
pub(super) fn check_lists(
    server: &Server<'_>,
    filled: &Node,
    layers: &[Layer<'_>],
) -> Result<(), String> {
    let list = |key: &str| {
        let lists =
            (layers.iter().filter(|layer| layer.has_settings())).map(|layer| layer.root.get(key));
        let lists = Vec::from_iter(lists.filter(|list| !list.is_null()));
        (!lists.is_empty()).then(|| Vec::from_iter(lists.into_iter().flat_map(Node::items)))
    };
    let names = server.names();
    let by_name = |item: &&Node| {
        let name = item.word("serverName").unwrap_or_default();
        names.iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let by_target = |item: &&Node| is_target(item, server.settings) || is_target(item, filled);

    let denied = list("deniedMcpServers").unwrap_or_default();
    if denied.iter().any(|item| by_name(item) || by_target(item)) {
        return Err("`deniedMcpServers` turns it off".to_owned());
    }
    let kind = match filled.get("url").is_null() {
        true => "serverCommand",
        false => "serverUrl",
    };
    // A name counts only if the list has no entry of the stricter kind.
    let is_allowed = list("allowedMcpServers").is_none_or(|allowed| {
        match allowed.iter().all(|item| item.get(kind).is_null()) {
            true => allowed.iter().any(by_name),
            false => allowed.iter().any(by_target),
        }
    });
    match is_allowed {
        true => Ok(()),
        false => Err("`allowedMcpServers` doesn't list it".to_owned()),
    }
}

fn is_target(item: &Node, entry: &Node) -> bool {
    let command = item.get("serverCommand");
    let words = entry
        .get("command")
        .texts()
        .chain(entry.get("args").texts());
    let mut urls = item.word("serverUrl").zip(entry.word("url")).into_iter();
    !command.is_empty() && command.texts().eq(words)
        || urls.any(|(pattern, url)| {
            let ((origin, path), (own_origin, own_path)) = (split_url(pattern), split_url(url));
            glob_matches(&origin, &own_origin)
                && path.is_none_or(|path| glob_matches(path, own_path.unwrap_or_default()))
        })
}

/// The scheme and the host in lower case, and what follows their `/`.
fn split_url(url: &str) -> (String, Option<&str>) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("*", url));
    let (host, path) = match rest.split_once('/') {
        Some((host, path)) => (host, Some(path)),
        None => (rest, None),
    };
    let origin = format!("{scheme}://{}", host.trim_end_matches('.'));
    (origin.to_ascii_lowercase(), path)
}

fn switched_off(server: &Server<'_>, layer: Layer<'_>) -> Option<&'static str> {
    let (file, names) = (layer.root, server.names());
    let is_it = |name: &str| (names.iter()).any(|own| own.eq_ignore_ascii_case(name.trim()));
    let mut scopes = layer.projects(&server.folders());
    scopes.push(file);
    // That list is about `.mcp.json`, and not about a private server of the same name.
    let is_private =
        server.file.path.ends_with(".claude.json") || !server.file.projects().is_empty();
    let listed = [
        "mcp.excluded",
        "excludeMCPServers",
        "disabledMcpServers",
        "disabledMcpjsonServers",
    ]
    .into_iter()
    .filter(|key| !(is_private && *key == "disabledMcpjsonServers"))
    .find(|key| scopes.iter().any(|scope| scope.at(key).texts().any(is_it)));
    let unlisted = ["mcp.allowed", "allowMCPServers"].into_iter().find(|key| {
        !file.at(key).is_null() && !file.at(key).texts().any(|name| name == server.name)
    });
    let state = file.get(&server.name.trim().to_lowercase());
    let is_off = state.members().len() == 1 && state.get("enabled").is("false");
    (listed.or(unlisted))
        .or(is_off.then_some("mcp-server-enablement.json"))
        .or((file.at("admin.mcp.enabled").is("false")).then_some("admin.mcp.enabled"))
}

/// Claude Code keys a plugin's switch by `PLUGIN@MARKETPLACE`, and the last file that has the key decides.
fn is_plugin_off(server: &Server<'_>, layers: &[Layer<'_>]) -> bool {
    let mut switches = Node::Null;
    for layer in layers.iter().filter(|layer| layer.has_settings()) {
        switches.merge(layer.root.get("enabledPlugins"));
    }
    let is_it = |key: &str| key.split('@').next() == server.file.plugin.as_deref();
    (switches.members().iter()).any(|(key, switch)| is_it(key) && switch.is("false"))
}
