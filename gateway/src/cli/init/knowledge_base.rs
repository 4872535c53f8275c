//! The upstream that `init` writes when it imports none: the knowledge base, confined.

use std::path::{Path, PathBuf};

use toolward_protocol::quote;

const ENTRY: &str = r#"  kb:
    command: toolward-kb
    args: [serve, --stdio, docs]
    shared: true         # one process for all callers
    identity: meta       # so that each caller's notes are its own
    prefix: ""           # its tools keep their names; the default would be kb_
"#;

/// It lists the folders that `toolward-kb index` would use if it ran where `init` does.
pub(super) fn entry() -> String {
    let data = named_by("XDG_DATA_HOME");
    let own = |above: PathBuf| above.join("toolward-kb");
    let models = named_by("TOOLWARD_KB_MODELS").or_else(|| named_by("XDG_CACHE_HOME").map(own));
    // The gateway doesn't pass this variable on.
    let env = data
        .as_ref()
        .map(|data| format!("    env: {{ XDG_DATA_HOME: {} }}\n", scalar(data)));
    let listed = |folder: Option<PathBuf>, usual: &str| {
        folder.map_or_else(|| usual.to_owned(), |folder| scalar(&folder.join("")))
    };
    format!(
        "{ENTRY}{}    sandbox:             # these paths, and no network\n      \
         read: [docs, {}]   # the documents and the models\n      \
         write: [{}]  # the index and the notes\n",
        env.unwrap_or_default(),
        listed(models, "~/.cache/toolward-kb/"),
        listed(data.map(own), "~/.local/share/toolward-kb/"),
    )
}

fn named_by(variable: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os(variable)?);
    folder.is_absolute().then_some(folder)
}

fn scalar(path: &Path) -> String {
    quote(&path.to_string_lossy().replace("${", "$${"))
}
