//! Who may see a knowledge base: its `kb.yaml`.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;

const VERSION: u32 = 1;

/// Who is asking, as the transport vouches for it.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
pub struct Caller {
    pub subject: String,
    pub issuer: Option<String>,
    pub tenant: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
}

/// The default is open to everyone.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct Access {
    version: u32,
    pub(crate) description: Option<String>,
    #[serde(default, deserialize_with = "given")]
    tenants: Option<Vec<String>>,
    #[serde(default, deserialize_with = "given")]
    groups: Option<Vec<String>>,
}

/// `tenants:` with nothing after it names nobody. It must not read as if it were left out.
fn given<'de, D: serde::Deserializer<'de>>(list: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Option::deserialize(list)?.unwrap_or_default()))
}

impl Access {
    /// Misspellings of `kb.yaml` count too: indexing one as a document would publish the folder
    /// that it was meant to guard.
    pub(super) fn is_file_name(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let name = name.trim_start_matches('.').trim_end_matches(".txt");
        matches!(name, "kb.yaml" | "kb.yml")
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let text = toolward_documents::decode(bytes)?;
        // Each alias is a copy, so a few lines could fill the memory.
        let options = serde_saphyr::options! {
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 256 },
        };
        let access: Self = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| anyhow!("{error}"))?;
        ensure!(
            access.version == VERSION,
            "it has version {}, and this toolward-kb reads {VERSION}",
            access.version
        );
        Ok(access)
    }

    /// The rule without its description, which is of one knowledge base.
    pub(super) fn inherited(self) -> Self {
        Self {
            description: None,
            ..self
        }
    }

    pub(crate) fn nobody() -> Self {
        Self {
            tenants: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// The caller needs one of the values of each list that is given.
    pub(crate) fn admits(&self, caller: Option<&Caller>) -> bool {
        let tenant = caller.map_or(&[][..], |caller| caller.tenant.as_slice());
        let groups = caller.map_or(&[][..], |caller| &caller.groups);
        [(&self.tenants, tenant), (&self.groups, groups)]
            .into_iter()
            .all(|(wanted, held)| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| held.iter().any(|name| wanted.contains(name)))
            })
    }
}

/// Who may see the knowledge base, for the log.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.tenants, &self.groups) {
            (None, None) => write!(f, "everyone"),
            (Some(list), _) | (_, Some(list)) if list.is_empty() => write!(f, "nobody"),
            (Some(tenants), None) => write!(f, "the tenants {tenants:?}"),
            (None, Some(groups)) => write!(f, "the groups {groups:?}"),
            (Some(tenants), Some(groups)) => {
                write!(f, "the groups {groups:?} of the tenants {tenants:?}")
            }
        }
    }
}
