//! The capabilities that clients and servers declare.

use std::sync::Arc;

use super::{Dialect, ListKind, Revision, TASKS_EXTENSION};
use crate::wire::{Json, object};

/// The capabilities that let an upstream send requests to a client. The policy uses these names too.
pub(super) const ASKS: [&str; 3] = ["elicitation", "roots", "sampling"];
/// MCP Apps. A server may offer its Apps only to a client that declares this extension.
const UI_EXTENSION: &str = "io.modelcontextprotocol/ui";
const UI_SETTINGS: &str = r#"{"mimeTypes":["text/html;profile=mcp-app"]}"#;
/// Capabilities are kept with every session and cached list, so a larger capability is left out.
const MAX_CAPABILITY: usize = 1024;

/// How the gateway describes a client to an upstream. An upstream's lists may differ by profile.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Profile {
    /// A server that supports both 2026-07-28 and an older revision may offer different things in
    /// each, so the gateway first tries the one that the client uses.
    pub(super) preferred: Revision,
    capabilities: Arc<str>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            preferred: Revision::LEGACY,
            capabilities: "{}".into(),
        }
    }
}

impl Profile {
    pub(super) fn new(
        revision: Revision,
        declared: &Arc<str>,
        may_ask: impl Fn(&str) -> bool,
    ) -> Self {
        let json = Json::new(declared);
        let is_withheld = |ask: &&str| json.get(ask).is_some() && !may_ask(ask);
        let mut withheld = ASKS.into_iter().filter(is_withheld).peekable();
        Self {
            preferred: revision.max(Revision::LEGACY),
            capabilities: match withheld.peek() {
                None => declared.clone(),
                Some(_) => (withheld
                    .fold(json.edit(), |edit, ask| edit.remove(ask))
                    .finish())
                .into(),
            },
        }
    }

    /// The profile for a child process that serves every client. Roots are left out, since a server
    /// keeps them and would apply one caller's roots to another caller.
    pub fn shared() -> Self {
        let capabilities = r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#;
        Self {
            preferred: Revision::MODERN,
            capabilities: capabilities.into(),
        }
        .showing_apps()
    }

    /// Profiles that between them are offered everything that an upstream has.
    pub fn survey() -> [Self; 5] {
        let capabilities = r#"{"elicitation":{"form":{},"url":{}},"roots":{},"sampling":{}}"#;
        let able = |preferred| Self {
            preferred,
            capabilities: capabilities.into(),
        };
        [
            Self::default(),
            able(Revision::LEGACY),
            able(Revision::MODERN),
            able(Revision::LEGACY).showing_apps(),
            able(Revision::MODERN).showing_apps(),
        ]
    }

    fn showing_apps(self) -> Self {
        let extensions = object().set(UI_EXTENSION, UI_SETTINGS).finish();
        let declared = Json::new(&self.capabilities).edit();
        Self {
            capabilities: declared.set("extensions", extensions).finish().into(),
            ..self
        }
    }

    /// The capabilities as `revision` writes them.
    pub(super) fn capabilities(&self, revision: Revision) -> String {
        let declared = Json::new(&self.capabilities);
        if !revision.is_modern() || self.preferred.is_modern() {
            return declared.text().to_owned();
        }
        // The gateway polls a task to its end on behalf of a client that doesn't support tasks.
        let extensions = declared
            .object("extensions")
            .edit()
            .set(TASKS_EXTENSION, "{}")
            .finish();
        declared.edit().set("extensions", extensions).finish()
    }
}

impl Dialect {
    /// Whether the client is a host of MCP Apps, and so keeps tools that are for Apps from its model.
    pub fn shows_apps(&self) -> bool {
        let declared = Json::new(&self.capabilities).at(&["extensions", UI_EXTENSION]);
        declared.is_some_and(Json::is_object)
    }
}

/// The part of a client's capabilities that works through the gateway, in a fixed order.
pub(super) fn passable(declared: Json<'_>) -> Arc<str> {
    let kept =
        ASKS.into_iter()
            .chain(["experimental", "extensions"])
            .fold(object(), |kept, name| {
                let value = declared
                    .get(name)
                    .filter(|value| value.is_object() && value.text().len() <= MAX_CAPABILITY);
                value
                    .into_iter()
                    .fold(kept, |kept, value| kept.set(name, value.text()))
            });
    kept.finish().into()
}

/// A server's capabilities, in one form for every revision.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Features {
    tools: bool,
    prompts: bool,
    resources: bool,
    pub subscribe: bool,
    pub completions: bool,
    pub tasks: bool,
    pub(super) logging: bool,
    pub(super) announces_changes: bool,
    ui: bool,
}

impl Features {
    /// The features assumed for an upstream that hasn't answered: its lists may appear at any time.
    pub fn lists_only() -> Self {
        Self {
            tools: true,
            prompts: true,
            resources: true,
            ..Self::default()
        }
    }

    pub(super) fn read(declared: Json<'_>, revision: Revision) -> Self {
        let has = |path: &[&str]| {
            declared
                .at(path)
                .is_some_and(|value| value.is_object() || value.is_true())
        };
        let (prompts, resources) = (has(&["prompts"]), has(&["resources"]));
        Self {
            tools: has(&["tools"]),
            prompts,
            resources,
            subscribe: has(&["resources", "subscribe"]),
            // 2024-11-05 has the method but no capability for it.
            completions: has(&["completions"])
                || (revision == Revision::Nov2024 && (prompts || resources)),
            tasks: has(&["tasks", "requests", "tools", "call"])
                || has(&["extensions", TASKS_EXTENSION]),
            logging: has(&["logging"]),
            announces_changes: ["tools", "prompts", "resources"]
                .iter()
                .any(|kind| has(&[kind, "listChanged"])),
            ui: has(&["extensions", UI_EXTENSION]),
        }
    }

    pub fn lists(self, kind: ListKind) -> bool {
        match kind {
            // Hand-written servers often declare no capabilities and still have tools.
            ListKind::Tools => self.tools || !(self.prompts || self.resources),
            ListKind::Prompts => self.prompts,
            ListKind::Resources | ListKind::Templates => self.resources,
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            tools: self.lists(ListKind::Tools) || other.lists(ListKind::Tools),
            prompts: self.prompts || other.prompts,
            resources: self.resources || other.resources,
            subscribe: self.subscribe || other.subscribe,
            completions: self.completions || other.completions,
            tasks: self.tasks || other.tasks,
            logging: self.logging || other.logging,
            announces_changes: self.announces_changes || other.announces_changes,
            ui: self.ui || other.ui,
        }
    }

    /// The gateway's own capabilities. Any list may change, since the policy may change.
    pub(super) fn declare(self, revision: Revision) -> String {
        const CHANGING: &str = r#"{"listChanged":true}"#;
        const LEGACY_TASKS: &str = r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#;
        let resources = Json::new(CHANGING)
            .edit()
            .put("subscribe", self.subscribe.then_some("true"));
        let extensions = object()
            .put(
                TASKS_EXTENSION,
                (self.tasks && revision.is_modern()).then_some("{}"),
            )
            .put(UI_EXTENSION, self.ui.then_some("{}"))
            .finish();
        object()
            .put("tools", self.lists(ListKind::Tools).then_some(CHANGING))
            .put("prompts", self.prompts.then_some(CHANGING))
            .put("resources", self.resources.then(|| resources.finish()))
            .put(
                "completions",
                (self.completions && revision > Revision::Nov2024).then_some("{}"),
            )
            .put("logging", self.logging.then_some("{}"))
            .put(
                "tasks",
                (self.tasks && revision == Revision::Nov2025).then_some(LEGACY_TASKS),
            )
            .put(
                "extensions",
                Some(extensions).filter(|extensions| extensions != "{}"),
            )
            .finish()
    }
}
