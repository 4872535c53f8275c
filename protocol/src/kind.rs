//! The kinds of thing that a request can name.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tool,
    Resource,
    Prompt,
    /// What an upstream asks of the client: `sampling`, `elicitation` or `roots`.
    Ask,
}

impl Kind {
    /// For a name given without its kind: a URI has a colon, and a tool's name doesn't.
    pub fn guess(name: &str) -> Self {
        if name.contains(':') {
            Self::Resource
        } else {
            Self::Tool
        }
    }

    /// The key that lists this kind under `allow` and `deny`.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Resource => "resources",
            Self::Prompt => "prompts",
            Self::Ask => "asks",
        }
    }
}
