//! A command's use of one caller's own accounts at upstreams, which the audit log records.

use std::collections::BTreeSet;
use std::sync::Arc;

use miette::bail;
use tokio::sync::watch;
use toolward_policy::Caller;

use super::output::note;
use crate::accounts::{Accounts, Parts, Query};
use crate::audit::Audit;
use crate::config::Config;
use crate::store::{Keyring, Store};
use crate::telemetry::Metrics;
use crate::text::{Person, printable};

#[derive(clap::Args)]
#[group(id = "borrowed")]
pub(super) struct Args {
    /// Ask as this caller: a key's subject, or the subject or email of somebody who has connected an account. Using an account is audited
    #[arg(long = "as", value_name = "SUBJECT")]
    pub(super) subject: Option<String>,
    /// That caller's issuer, if several have the subject
    #[arg(long, requires = "subject")]
    pub(super) issuer: Option<String>,
}

/// `None` if no upstream has a use for the store. Nobody's account can be used until it is borrowed.
pub(super) fn open(config: &Config, keyring: &Keyring) -> miette::Result<Option<Arc<Accounts>>> {
    let discovers = |it: &crate::config::Upstream| {
        (it.http().and_then(|http| http.oauth.as_ref()))
            .is_some_and(|oauth| oauth.token_url.is_none())
    };
    if !config
        .upstreams
        .iter()
        .any(|it| it.needs_account() || discovers(it))
    {
        return Ok(None);
    }
    Ok(Some(Accounts::new(Parts {
        store: Store::open_to_write(config)?,
        keyring: keyring.clone(),
        audit: None,
        metrics: Arc::default(),
        public_url: config.public_url(config.listen),
        changed: watch::Sender::new(()),
    })))
}

impl Args {
    /// Who `--as` means, whose accounts `command` may then use.
    pub(super) async fn borrowed(
        &self,
        config: &Config,
        accounts: Option<&Accounts>,
        command: &str,
    ) -> miette::Result<Option<Arc<Caller>>> {
        let caller = self.caller(config, accounts).await?;
        if let Some((accounts, caller)) = accounts.zip(caller.as_ref()) {
            borrow(config, accounts, caller, command).await?;
        }
        Ok(caller)
    }

    /// Who `--as` means.
    pub(super) async fn caller(
        &self,
        config: &Config,
        accounts: Option<&Accounts>,
    ) -> miette::Result<Option<Arc<Caller>>> {
        let Some(subject) = &self.subject else {
            return Ok(None);
        };
        let is_meant = |issuer: &str| self.issuer.as_ref().is_none_or(|only| only == issuer);
        if let Some(holder) = config
            .caller(subject)
            .filter(|holder| is_meant(&holder.issuer))
        {
            return Ok(Some(holder));
        }
        let mut found = match accounts {
            Some(accounts) => {
                let query = Query {
                    text: Some(subject),
                    upstream: None,
                    limit: usize::MAX,
                };
                accounts.list(query).await?.accounts
            }
            None => return super::tools::caller(config, subject).map(Some),
        };
        found.retain(|it| it.is_of(subject) && is_meant(&it.issuer));
        let ids = BTreeSet::from_iter(
            found
                .iter()
                .map(|it| format!("{} of {}", it.subject, it.issuer)),
        );
        match (found.first(), ids.len()) {
            (Some(account), 1) => Ok(Some(Arc::new(account.owner()))),
            (Some(_), _) => bail!(
                help = "give the subject, and `--issuer`",
                "{subject:?} could be {}",
                printable(&Vec::from_iter(ids).join(", or "))
            ),
            (None, _) => bail!(
                help = "`toolward account list` shows who is connected, and `toolward key list` the keys",
                "{subject:?} has no key, and has connected no account"
            ),
        }
    }
}

/// Lets `command` use the accounts that `owner` has at the config's upstreams.
pub(super) async fn borrow(
    config: &Config,
    accounts: &Accounts,
    owner: &Caller,
    command: &str,
) -> miette::Result<()> {
    let held = accounts.of(owner).await?;
    let mut upstreams = Vec::from_iter(
        held.iter()
            .filter(|it| it.connected)
            .map(|it| &*it.upstream),
    );
    upstreams.retain(|name| config.upstreams.iter().any(|it| it.name == *name));
    let user = std::env::var("SUDO_USER").or_else(|_| std::env::var("USER"));
    let (user, id) = (user.unwrap_or_default(), rustix::process::getuid().as_raw());
    let detail = format!("by `toolward {command}`, run by {user:.64?} with the user id {id}");
    accounts.borrow(owner, &upstreams, &detail).await?;
    if !upstreams.is_empty() {
        let whose = Person::of(owner);
        note(format!(
            "Using the account of {whose} at {}. The audit log records this.",
            upstreams.join(", ")
        ));
    }
    if upstreams.is_empty() || accounts.until_recorded().await? {
        return Ok(());
    }
    if config.audit.stdout {
        note("No gateway is running, so the use of the account is recorded when one starts.");
        return Ok(());
    }
    let (keyring, metrics) = (Keyring::load_or_create(config)?, Metrics::default());
    let audit = Audit::open(config, &keyring, metrics.audit_failures())?;
    accounts.record_left_events_in(&audit).await?;
    audit.close(&Store::open_to_write(config)?).await;
    Ok(())
}
