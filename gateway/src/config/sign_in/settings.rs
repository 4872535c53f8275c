//! `auth.sign_in` as the gateway uses it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use toolward_policy::Who;

use super::{AllowedRedirect, ClientKey, RedirectUri};
use crate::config::{Issuer, Secret};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SingleSignOn {
    pub provider: IdentityProvider,
    pub who: Who,
    /// Who may have each scope. `None`: the policy decides which scopes there are.
    pub scopes: Option<BTreeMap<String, Who>>,
    pub default_scopes: Vec<String>,
    pub token_lifetime: Duration,
    pub refresh_lifetime: Duration,
    /// No two have the same id.
    pub clients: Vec<ListedClient>,
    pub registration: bool,
    pub metadata_documents: Option<MetadataDocuments>,
    /// `None`: any.
    pub allowed_redirects: Option<Vec<AllowedRedirect>>,
    /// No two have the same issuer.
    pub id_jag: Vec<AssertionIssuer>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct IdentityProvider {
    pub kind: ProviderKind,
    /// Only its `issuer`, `ca` and `claims` are set.
    pub issuer: Issuer,
    pub client_id: String,
    pub credential: ClientCredential,
    /// `None`: chosen from what the provider lists.
    pub scopes: Option<Vec<String>>,
    /// A parameter with an empty value is not sent.
    pub parameters: BTreeMap<String, String>,
    pub userinfo: bool,
    /// At GitHub, those that count as groups, with their teams.
    pub organizations: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProviderKind {
    OpenId,
    GitHub,
}

/// How the gateway proves itself at a token endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ClientCredential {
    Secret(Secret),
    Key(ClientKey),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ListedClient {
    pub id: String,
    pub name: String,
    pub secret: Option<Secret>,
    pub redirect_uris: Vec<RedirectUri>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct MetadataDocuments {
    /// Each as `Url::host_str` gives it.
    pub trusted_hosts: Vec<String>,
    /// A PEM file of roots to trust for those hosts.
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct AssertionIssuer {
    pub issuer: Issuer,
    pub who: Who,
}

impl IdentityProvider {
    /// Whether a GitHub organisation and its teams are groups. Anybody can found an organisation, and
    /// name it after a group that has rights here.
    pub(crate) fn counts(&self, organization: &str) -> bool {
        (self.organizations.iter()).any(|ours| ours.eq_ignore_ascii_case(organization))
    }

    /// Whether `group` is a GitHub team of an organisation that doesn't count.
    pub(crate) fn never_gives(&self, group: &str) -> bool {
        self.kind == ProviderKind::GitHub
            && (group.split_once('/')).is_some_and(|(owner, _)| !self.counts(owner))
    }
}

impl SingleSignOn {
    /// How long a grant lasts unused. Its access tokens end with it, so never less than they do.
    pub(crate) fn grant_lifetime(&self) -> Duration {
        self.refresh_lifetime.max(self.token_lifetime)
    }

    /// The provider first. One may come twice.
    pub(crate) fn issuers(&self) -> impl Iterator<Item = &Issuer> {
        let of_assertions = self.id_jag.iter().map(|entry| &entry.issuer);
        std::iter::once(&self.provider.issuer).chain(of_assertions)
    }
}
