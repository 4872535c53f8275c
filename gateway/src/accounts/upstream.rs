//! The accounts at one upstream, under the settings in force.

use std::path::Path;
use std::sync::Arc;

use toolward_policy::Caller;
use toolward_protocol::{AuthRequired, Need, Refusal};

use super::cache::{Cache, State};
use super::record::{Record, delete};
use super::refresh::Refreshes;
use super::{Accounts, Asks, Challenge, Connected, Discovery, Summary};
use crate::config::{self, Transport};
use crate::net::TlsError;
use crate::store::{Millis, StoreError};

pub(crate) struct UpstreamAccounts {
    pub(super) accounts: Arc<Accounts>,
    pub(super) name: Arc<str>,
    pub(super) settings: config::Upstream,
    /// `None` unless the grant is `authorization_code`.
    pub(super) oauth: Option<Discovery>,
    /// As a record has it.
    pub(super) destinations: Vec<String>,
    cache: Cache,
    pub(super) refreshes: Refreshes,
}

impl Accounts {
    /// `None` for an upstream that needs no accounts.
    pub(crate) fn at(
        self: &Arc<Self>,
        settings: &config::Upstream,
    ) -> Result<Option<Arc<UpstreamAccounts>>, TlsError> {
        if !settings.needs_account() {
            return Ok(None);
        }
        let digest = |text: &str| self.keyring.digest("account destination", &[text]);
        let has_grant = settings.grant() == Some(config::Grant::AuthorizationCode);
        let upstream = Arc::new(UpstreamAccounts {
            accounts: self.clone(),
            name: settings.name.as_str().into(),
            oauth: Discovery::new(settings)?.filter(|_| has_grant),
            destinations: match &settings.transport {
                Transport::Http(http) => http.urls.iter().map(|url| digest(url.as_str())).collect(),
                Transport::Command(command) => {
                    let args = command.args.iter().map(|arg| arg.expose().as_str());
                    vec![digest(&server_of(&command.program, args))]
                }
            },
            settings: settings.clone(),
            cache: Cache::default(),
            refreshes: Refreshes::default(),
        });
        self.metrics.expect_account_events(&settings.name);
        self.upstreams.rcu(|all| {
            let kept = all.iter().filter(|upstream| upstream.strong_count() > 0);
            Vec::from_iter(kept.cloned().chain([Arc::downgrade(&upstream)]))
        });
        Ok(Some(upstream))
    }
}

impl UpstreamAccounts {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn settings(&self) -> &config::Upstream {
        &self.settings
    }

    /// A number that grows whenever any account may have changed.
    pub(crate) fn changes(&self) -> u64 {
        self.accounts.changes.count()
    }

    pub(crate) fn takes_grant(&self) -> bool {
        self.oauth.is_some()
    }

    /// The caller's account, whose token may be due for a refresh. The refusal has the link to connect one.
    pub(crate) async fn connected(&self, caller: &Caller) -> Result<Arc<Connected>, Refusal> {
        let state = match self.cache.get(&caller.id()) {
            Some(state) => state,
            // Boxed, so that the common case doesn't carry the store's state in its future.
            None => Box::pin(self.load(caller)).await?,
        };
        self.require(caller, state)
    }

    /// Those in memory that the caller's running requests may have been made with, though they have ended since.
    pub(crate) fn recent(&self, caller: &Caller) -> [Option<Arc<Connected>>; 2] {
        self.cache.recent(&caller.id())
    }

    /// The same, or else the account in the store.
    pub(crate) async fn recent_or_stored(&self, caller: &Caller) -> [Option<Arc<Connected>>; 2] {
        match self.recent(caller) {
            [None, None] => [Box::pin(self.connected(caller)).await.ok(), None],
            recent => recent,
        }
    }

    /// What to tell a caller whose `account` the upstream has answered with this challenge. `None` if
    /// connecting again would change nothing.
    pub(crate) fn lacks_scopes(
        &self,
        caller: &Caller,
        account: &Connected,
        challenge: &Challenge,
    ) -> Option<Refusal> {
        let asked = &account.token.as_ref()?.scopes;
        let is_allowed = self.oauth.as_ref()?.settings.step_up && challenge.wants_scopes();
        let more = Vec::from_iter(
            challenge
                .scopes
                .iter()
                .filter(|it| !asked.contains(it))
                .cloned(),
        );
        (is_allowed && !more.is_empty())
            .then(|| self.refusal(caller, Need::Scopes, account.id, &more))
    }

    /// `account` is the id of the one that would not do, and `scopes` what the next one needs beside its own.
    pub(crate) fn refusal(
        &self,
        caller: &Caller,
        need: Need,
        account: u64,
        scopes: &[String],
    ) -> Refusal {
        let asks = Asks {
            refused: if need == Need::Reconnection {
                account
            } else {
                0
            },
            scopes: scopes.to_vec(),
        };
        Refusal::AuthRequired(Box::new(AuthRequired {
            upstream: self.name.clone(),
            need,
            url: self.link(caller, &asks),
            needs_serve: self.accounts.needs_serve(),
            account,
            elicitation: None,
        }))
    }

    /// `None` if the caller has given this upstream nothing.
    pub(crate) async fn summary(&self, caller: &Caller) -> Result<Option<Summary>, StoreError> {
        let record = self.record(caller).await?;
        Ok(record.map(|record| Summary::new(&record, Some(self))))
    }

    pub(super) fn require(&self, caller: &Caller, state: State) -> Result<Arc<Connected>, Refusal> {
        match state {
            State::Connected(account) if !has_run_out(&account) => Ok(account),
            State::Connected(account) => {
                Err(self.refusal(caller, Need::Reconnection, account.id, &[]))
            }
            State::Lacking(need, id) => Err(self.refusal(caller, need, id, &[])),
        }
    }

    pub(super) async fn load(&self, caller: &Caller) -> Result<State, StoreError> {
        let (accounts, id) = (&self.accounts, caller.id());
        if accounts.audit.is_none() && accounts.borrowed.get() != Some(&id) {
            return Ok(State::Lacking(Need::Account, 0));
        }
        let standing = accounts.changes.standing(&self.key(caller));
        let state = match self.record(caller).await? {
            None => State::Lacking(Need::Account, 0),
            Some(record) => {
                let [before, _] = self.cache.recent(&id);
                let before = before.filter(|before| before.id == record.id);
                match Connected::new(&record, &self.settings, before.as_deref()) {
                    Some(account) => State::Connected(Arc::new(account)),
                    None if record.is_revoked => State::Lacking(Need::Reconnection, record.id),
                    None => State::Lacking(Need::Account, record.id),
                }
            }
        };
        self.cache.keep(id, state.clone(), standing);
        Ok(state)
    }

    /// Whether the record has all that the upstream needs, and a token that is good or can be refreshed.
    pub(super) fn is_usable(&self, record: &Record) -> bool {
        self.may_have(record)
            && Connected::new(record, &self.settings, None).is_some_and(|it| !has_run_out(&it))
    }

    pub(super) fn key(&self, caller: &Caller) -> String {
        self.accounts.key_of(&self.name, caller)
    }

    pub(super) async fn record(&self, caller: &Caller) -> Result<Option<Record>, StoreError> {
        let read = self.accounts.read_record(&self.key(caller)).await?;
        Ok(read.value.filter(|record| self.may_have(record)))
    }

    /// Makes a change that the caller has asked for. A grant that it displaces is revoked.
    pub(super) async fn change(
        &self,
        caller: &Caller,
        edit: impl Fn(&mut Record),
    ) -> Result<(), StoreError> {
        let (accounts, key) = (&self.accounts, self.key(caller));
        loop {
            let read = accounts.read_record(&key).await?;
            let mut record = Record::new(caller, &self.name, &self.destinations);
            if let Some(old) = read.value.clone().filter(|old| self.may_have(old)) {
                (record.grant, record.is_revoked, record.personal) =
                    (old.grant, old.is_revoked, old.personal);
            }
            edit(&mut record);
            record.renumber();
            let mut changes = Vec::new();
            for earlier in read.value.iter().flat_map(Record::grants) {
                if let Some(displaced) = record.supersede(earlier.clone()) {
                    changes.push(accounts.to_revoke(&record, displaced)?);
                }
            }
            changes.push(match record.grant.is_none() && record.personal.is_empty() {
                true => delete(&key, read.unchanged),
                false => accounts.put_record(&record, read.unchanged)?,
            });
            if accounts.changes.commit(&key, changes).await? {
                accounts.changes.until_known_everywhere().await;
                return Ok(());
            }
        }
    }

    /// Whether the user gave the account to every place that the upstream now leads to.
    pub(super) fn may_have(&self, record: &Record) -> bool {
        (self.destinations.iter()).all(|destination| record.given_to.contains(destination))
    }
}

fn has_run_out(account: &Connected) -> bool {
    (account.token.as_ref())
        .is_some_and(|token| !token.can_refresh && token.expires <= Millis::now())
}

/// What tells one server from another through its upgrades: the program's name, its first argument that is no
/// option, and any later one that looks like a URL, an image or a scoped package, each without its version.
fn server_of<'a>(program: &Path, args: impl Iterator<Item = &'a str>) -> String {
    let mut words = args.filter(|word| !word.starts_with('-'));
    let first = words.next();
    let names = words.filter(|word| word.contains('/') && !word.starts_with(['/', '.', '~', '$']));
    let mut server = program
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    for word in first.into_iter().chain(names) {
        let is_url = word.contains("://");
        let last_part = word.rfind('/').unwrap_or(0);
        let mut marks = word.char_indices().skip(1);
        let version = marks
            .find(|&(at, c)| matches!(c, '@' | '=') || (c == ':' && !is_url && at > last_part));
        server.extend([" ", version.map_or(word, |(at, _)| &word[..at])]);
    }
    server
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_without_its_version_its_options_or_its_folders() {
        for (command, expected) in [
            (
                "/usr/bin/npx -y @acme/notes@2.1 /srv/docs",
                "npx @acme/notes",
            ),
            ("uvx notes==2.1 --log debug", "uvx notes"),
            (
                "docker run -i -e TOKEN ghcr.io/acme/notes:2.1",
                "docker run ghcr.io/acme/notes",
            ),
            (
                "npx mcp-remote https://a.example:8443/mcp?key=k",
                "npx mcp-remote https://a.example:8443/mcp?key",
            ),
            ("notes", "notes"),
        ] {
            let mut words = command.split(' ');
            assert_eq!(server_of(words.next().unwrap().as_ref(), words), expected);
        }
    }
}
