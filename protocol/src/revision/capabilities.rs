//! What each side says it can do.

use std::sync::Arc;

use super::{ListKind, Revision, TASKS_EXTENSION};
use crate::wire::{Json, object};

/// What an upstream may ask of a client, by the capability's name, which is the policy's too.
pub(super) const ASKS: [&str; 3] = ["elicitation", "roots", "sampling"];
/// MCP Apps: it needs only `_meta` and resources, so it works through the gateway as it is.
const UI_EXTENSION: &str = "io.modelcontextprotocol/ui";
/// Capabilities are kept with every session and cached list, so a larger one is left out.
const MAX_CAPABILITY: usize = 1024;

/// A client as an upstream is told of it. An upstream may list other things for another profile.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Profile {
    /// A server that has both eras may offer different things in each, so it is met in the client's.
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

    /// For a child that serves every client. Roots are left out, since a server keeps them and
    /// would apply one caller's to another.
    pub fn shared() -> Self {
        let capabilities = r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#;
        Self {
            preferred: Revision::MODERN,
            capabilities: capabilities.into(),
        }
    }

    /// Clients that between them are offered all that an upstream has.
    pub fn survey() -> [Self; 3] {
        let capabilities = r#"{"elicitation":{"form":{},"url":{}},"roots":{},"sampling":{}}"#;
        let able = |preferred| Self {
            preferred,
            capabilities: capabilities.into(),
        };
        [
            Self::default(),
            able(Revision::LEGACY),
            able(Revision::MODERN),
        ]
    }

    /// The capabilities as `revision` writes them.
    pub(super) fn capabilities(&self, revision: Revision) -> String {
        let declared = Json::new(&self.capabilities);
        if !revision.is_modern() || self.preferred.is_modern() {
            return declared.text().to_owned();
        }
        // The gateway follows a task to its end for a client that can't.
        let extensions = declared
            .object("extensions")
            .edit()
            .set(TASKS_EXTENSION, "{}")
            .finish();
        declared.edit().set("extensions", extensions).finish()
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

/// What a server offers, whichever way its revision says so.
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
    /// For an upstream that hasn't answered: its lists may appear at any time.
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
            // Hand-written servers often declare nothing and have tools all the same.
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

    /// The gateway's own capabilities. Any list may change, since the policy may.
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
