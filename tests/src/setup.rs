//! The files that a gateway starts from.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Folder, Gateway, Upstream};

/// The policy of a [`Setup`] that is given no other.
pub const ALLOW_ALL: &str = r#"version: 1
rules:
  - name: everything
    allow: { tools: ["*/*"], resources: ["*/*"], prompts: ["*/*"], asks: ["*/*"] }
"#;

/// The API key that a [`Setup`] gives a subject.
pub fn key_of(subject: &str) -> String {
    format!("test-key-of-{subject}-0123456789")
}

/// A config and a policy in the making. It starts with both listeners on port 0, [`ALLOW_ALL`], and
/// keys for `alice`, `bob` and `admin`; the last is in the group `admin`, which may use the admin API.
#[must_use]
pub struct Setup {
    pub(crate) folder: Folder,
    config: Value,
}

impl Default for Setup {
    fn default() -> Self {
        Self::new()
    }
}

impl Setup {
    pub fn new() -> Self {
        let config = json!({
            "version": 1,
            "listen": "127.0.0.1:0",
            "threads": 2,
            "policy": "policy.yaml",
            "state_dir": "state",
            "admin": { "listen": "127.0.0.1:0", "who": { "groups": ["admin"] } },
            "auth": { "keys": [] },
            "upstreams": {},
        });
        Self {
            folder: Folder::default(),
            config,
        }
        .policy(ALLOW_ALL)
        .caller("alice", json!({}))
        .caller("bob", json!({}))
        .caller("admin", json!({ "groups": ["admin"] }))
        .on_chosen_store()
    }

    pub fn upstream(mut self, name: &str, upstream: &Upstream) -> Self {
        self.folder.upstreams.push(upstream.clone());
        self.set(&format!("upstreams.{name}"), upstream.config())
    }

    /// Gives `subject` its key, or describes it anew: `json!({"groups": ["support"], "tenant": "acme"})`.
    pub fn caller(mut self, subject: &str, mut fields: Value) -> Self {
        fields["subject"] = json!(subject);
        fields["key"] = json!(key_of(subject));
        let keys = self.config["auth"]["keys"]
            .as_array_mut()
            .expect("auth.keys is a list");
        keys.retain(|key| key["subject"] != subject);
        keys.push(fields);
        self
    }

    /// Sets a setting by its dotted path, such as `bounds.request`. Null removes it.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        set_path(&mut self.config, path, value.into());
        self
    }

    pub fn policy(self, yaml: &str) -> Self {
        self.file("policy.yaml", yaml)
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.folder.write(name, contents);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.folder = self.folder.env(name, value);
        self
    }

    /// Runs another build of `toolward` than the one under test.
    pub fn program(mut self, path: Option<PathBuf>) -> Self {
        self.folder.program = path;
        self
    }

    /// Writes the files and starts nothing. The config is written as JSON, which is YAML too.
    pub fn write(self) -> Folder {
        self.folder
            .write("toolward.yaml", format!("{:#}\n", self.config));
        self.folder
    }

    #[track_caller]
    pub fn start(self) -> Gateway {
        Gateway::start(self.write(), &["serve"])
    }
}

pub(crate) fn set_path(config: &mut Value, path: &str, value: Value) {
    match (path.split_once('.'), config.as_object_mut()) {
        (Some((first, rest)), _) => set_path(&mut config[first], rest, value),
        (None, Some(settings)) if value.is_null() => drop(settings.remove(path)),
        (None, _) => config[path] = value,
    }
}
