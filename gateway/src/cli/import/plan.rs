//! Works out the new config and policy. `init` and `import` differ only in the files that they start from.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr, bail, miette};
use toolward_policy::{Policy, Source};

use super::append::append;
use super::client::{Client, ClientFile, Server};
use super::effective::Effective;
use super::entry::Entry;
use super::hidden::Hidden;
use super::names::{self, Names};
use super::node::{Node, Quotes};
use super::own::is_own;
use super::reserved::Reserved;
use super::rules::Rules;
use super::sandbox::{Suggestion, Suggestions};
use super::settings::Settings;
use super::{secrets, switches};
use crate::config::{self, Key, Outline, shown};

/// The gateway that servers are added to.
pub(in crate::cli) struct Gateway {
    pub config: String,
    pub policy: String,
    pub outline: Outline,
    /// Those that could be read.
    pub keys: Vec<Key>,
    /// Who gets to use the new upstreams. With no group, no allow is written.
    pub groups: Vec<String>,
}

#[derive(Default)]
pub(in crate::cli) struct Import {
    /// The whole new text, as is `policy`.
    pub config: String,
    pub policy: String,
    /// The upstreams that were added.
    pub names: Vec<String>,
    /// What was changed, and what could not be carried over.
    pub notes: Vec<String>,
    pub sandboxes: Suggestions,
    pub(super) client: &'static str,
    /// The upstreams that an earlier import, or a person, had added.
    pub(super) present: Vec<String>,
    /// The names of the rules that were added.
    pub(super) rules: Vec<String>,
    /// Those that the new upstreams need.
    pub(super) variables: BTreeSet<String>,
    secrets: Vec<(String, String)>,
}

struct Planner<'a> {
    gateway: &'a Gateway,
    existing: &'a [(String, Node)],
    names: Names,
    reserved: Reserved<'a>,
    upstreams: Vec<(String, Node)>,
    rules: Rules<'a>,
    tools: Vec<Node>,
    import: Import,
}

impl Import {
    pub(in crate::cli) fn plan(
        path: &Path,
        client: Option<Client>,
        gateway: &Gateway,
    ) -> miette::Result<Self> {
        let file = ClientFile::read(path, client)?;
        let config: Node = Source::new("the config", &gateway.config).read()?;
        let policy: Node =
            Source::new(&shown(&gateway.outline.policy_file), &gateway.policy).read()?;
        let existing = config.get("upstreams").members();
        let servers = file.servers();
        let mut planner = Planner {
            gateway,
            existing,
            names: Names::new(existing, &servers),
            reserved: Reserved::of(gateway, &config),
            upstreams: Vec::new(),
            rules: Rules {
                existing: policy.get("rules").items(),
                added: Vec::new(),
            },
            tools: Vec::new(),
            import: Self::default(),
        };
        let mut settings = Settings::default();
        for server in &servers {
            if let Err(cause) = planner.add(server, &mut settings) {
                let note = format!("{}: left out, because {cause}", server.name);
                planner.import.notes.push(note);
            }
        }
        let Planner {
            upstreams,
            rules,
            tools,
            mut import,
            ..
        } = planner;
        if import.names.is_empty() && import.present.is_empty() {
            let notes = import.notes.iter().map(|note| crate::text::printable(note));
            let help = match import.notes.is_empty() {
                true => "expected them under `mcpServers`, `servers` or `mcp_servers`".to_owned(),
                false => Vec::from_iter(notes).join("\n"),
            };
            bail!(help = help, "{} has no servers to import", path.display());
        }
        (import.notes).extend(import.sandboxes.closed_folders(&gateway.outline.folder));
        import.client = file.client.name();
        import.rules = (rules.added.iter())
            .filter_map(|rule| rule.word("name").map(str::to_owned))
            .collect();
        import.config = extend(&gateway.config, "upstreams", &Node::Map(upstreams))?;
        import.policy = extend(&gateway.policy, "rules", &Node::List(rules.added))?;
        import.policy = extend(&import.policy, "tools", &Node::List(tools))?;
        Ok(import)
    }

    /// For a new gateway with one upstream, whose entry is `yaml`.
    pub(in crate::cli) fn of_one(
        name: &str,
        yaml: &str,
        gateway: &Gateway,
    ) -> miette::Result<Self> {
        let mut rules = Rules {
            existing: &[],
            added: Vec::new(),
        };
        rules.allow(name, gateway);
        Ok(Self {
            config: format!("{}{yaml}", gateway.config),
            policy: extend(&gateway.policy, "rules", &Node::List(rules.added))?,
            names: vec![name.to_owned()],
            ..Self::default()
        })
    }

    /// Loads the new files before any is saved. Returns the variables that they need and that aren't set here.
    pub(in crate::cli) fn try_on(
        &self,
        config: &Path,
        gateway: &Gateway,
    ) -> miette::Result<Vec<String>> {
        let Outline {
            folder,
            policy_file,
            oauth_issuers,
            ..
        } = &gateway.outline;
        let tried = || {
            let mut drafts = vec![
                (
                    std::path::absolute(config).into_diagnostic()?,
                    self.config.clone(),
                ),
                (policy_file.clone(), self.policy.clone()),
            ];
            drafts.extend(
                (self.secrets.iter()).map(|(name, text)| (folder.join(name), text.clone())),
            );
            let unset = config::try_drafts(config, drafts)?;
            // The load stopped short of the policy, which needs no variable.
            if !unset.is_empty() {
                let config: Node = Source::new("the config", &self.config).read()?;
                let names = config
                    .get("upstreams")
                    .members()
                    .iter()
                    .map(|(name, _)| &**name);
                Policy::compile(&shown(policy_file), &self.policy, &Vec::from_iter(names))?
                    .check_issuers(&Vec::from_iter(oauth_issuers.iter().map(String::as_str)))?;
            }
            miette::Result::<_>::Ok(unset)
        };
        tried().wrap_err("the files would not load with these servers, so nothing was written")
    }

    pub(in crate::cli) fn save_secrets(&self, config: &Path) -> miette::Result<()> {
        let folder = config.with_file_name(secrets::SECRETS);
        (secrets::save(config, &self.secrets).into_diagnostic())
            .wrap_err_with(|| format!("can't write to {}", folder.display()))
    }
}

fn extend(text: &str, section: &str, entries: &Node) -> miette::Result<String> {
    let quotes = if section == "upstreams" {
        Quotes::Values
    } else {
        Quotes::IfNeeded
    };
    append(text, section, entries, quotes).ok_or_else(|| {
        let help = format!("write `{section}:` on a line of its own, with its entries below it");
        miette!(
            help = help,
            "can't add to `{section}` as it is laid out, so nothing was written"
        )
    })
}

impl Planner<'_> {
    /// The error says why the server is left out.
    fn add(&mut self, written: &Server<'_>, settings: &mut Settings) -> Result<(), String> {
        let folder = &self.gateway.outline.folder;
        let mut layers = settings.read(written)?;
        let mut effective = Effective::of(written, &layers)?;
        effective.withhold_env(|name, value| self.reserved.has_value(name, value));
        let server = &Server {
            settings: &effective.entry,
            client_env: &effective.env,
            ..*written
        };
        layers.push(server.file.layer());
        let hidden = Hidden::of(server, &effective.limits, &layers)?;
        switches::check_name(server, &layers)?;
        let base = names::usable(server.name);
        let name = self.names.free(&base);
        let mut entry = Entry::new(server, &name, folder)?;
        let filled = entry.carried.filled(&entry.node(), folder);
        switches::check_lists(server, &filled, &layers)?;
        if is_own(server.name, &filled, self.gateway) {
            return Err("it is the gateway itself".to_owned());
        }
        if let Some((there, is_equal)) = self.find_present(&base, &entry, &filled) {
            // No allow is added: somebody may have narrowed or removed the first one.
            self.rules.hide(&there, &hidden);
            let note = match is_equal {
                true => "is there already",
                false => "is there already with other settings, which were kept",
            };
            self.import
                .notes
                .push(format!("{}: `{there}` {note}", server.name));
            self.import.present.push(there);
            return Ok(());
        }

        let given = self.reserved.check(&entry)?;
        self.rules.allow(&name, self.gateway);
        self.rules.hide(&name, &hidden);
        if entry.lacks_env_file {
            self.rules
                .deny_all(&format!("{name}-lacks-its-env-file"), &name);
        }
        if let Some(timeout) = &entry.call_timeout {
            let tools = Node::list([format!("{name}/*")]);
            self.tools.push(Node::map([
                ("match", tools),
                ("timeout", Node::text(timeout)),
            ]));
        }
        self.suggest_sandbox(&name, &mut entry, &filled);
        self.upstreams.push((name.clone(), entry.node()));

        if name != server.name {
            let cause = if name == base {
                ""
            } else if self.names.is_taken(&base) {
                ", because the name is taken; no rule for the other upstream holds for this one"
            } else {
                ", so that its tools and another upstream's can't get the same names"
            };
            self.import
                .notes
                .push(format!("{}: now called `{name}`{cause}", server.name));
        }
        let mut notes = [effective.notes, entry.carried.notes].concat();
        notes.extend(hidden.asked.iter().map(|tool| {
            format!(
                "the client asks before it calls `{tool}`, and the gateway doesn't; \
                 have the client ask for the gateway's `{name}_{tool}`, or require an approval in the policy"
            )
        }));
        let needs = |variable| format!("needs {variable} set where the gateway starts");
        notes.extend(entry.carried.variables.iter().map(needs).chain(given));
        if hidden
            .except
            .iter()
            .chain(hidden.only.iter().flatten())
            .any(|tool| tool.contains('*'))
        {
            notes.push(
                "`*` in its list of tools is a plain character, as it is to the client".to_owned(),
            );
        }
        let widens = |rule| format!("the rule `{rule}` allows this upstream too, through its `*`");
        notes.extend(self.rules.reaching(&name).into_iter().map(widens));
        let mut seen = HashSet::new();
        let notes = notes.iter().filter(|note| seen.insert(*note));
        self.import
            .notes
            .extend(notes.map(|note| format!("{name}: {note}")));
        self.import.secrets.extend(entry.carried.secrets);
        self.import.variables.extend(entry.carried.variables);
        self.names.take(&name);
        self.import.names.push(name);
        Ok(())
    }

    fn suggest_sandbox(&mut self, name: &str, entry: &mut Entry, filled: &Node) {
        let folder = &self.gateway.outline.folder;
        let Some(suggestion) = Suggestion::of(filled, folder, &self.reserved) else {
            return;
        };
        if suggestion.turns_off {
            entry.settings.push(("sandbox", Node::text("false")));
            let note = "has `sandbox: false`, because its command needs mounts or privileges that every sandbox \
                        forbids. So it can read and change the gateway's files: remove it unless you trust it";
            entry.carried.notes.push(note.to_owned());
        }
        (self.import.sandboxes.0).push((name.to_owned(), suggestion));
    }

    /// The upstream that is named after `base`, and that runs the same command or
    /// calls the same URL; and whether its other settings are the same too.
    fn find_present(&self, base: &str, entry: &Entry, filled: &Node) -> Option<(String, bool)> {
        let candidates = (self.existing.iter()).filter(|(name, _)| {
            names::is_made_of(name, base) && !self.import.present.contains(name)
        });
        let same = candidates.filter_map(|(name, there)| {
            let there = entry.carried.filled(there, &self.gateway.outline.folder);
            let agrees = |key: &str| {
                let (old, new) = (there.get(key), filled.get(key));
                old == new || old.is_empty() && new.is_empty()
            };
            let is_same_folder =
                agrees("cwd") || entry.is_cwd_guessed || there.get("cwd").is_null();
            (is_same_folder && ["command", "args", "url"].into_iter().all(agrees)).then(|| {
                (
                    name.clone(),
                    ["env", "env_file", "headers", "timeout"]
                        .into_iter()
                        .all(agrees),
                )
            })
        });
        same.min_by_key(|(_, is_equal)| !is_equal)
    }
}
