//! Everything that differs between protocol revisions, and the bridge between the two eras:
//! "modern" (2026-07-28) and "legacy" (the older revisions).
//!
//! The gateway terminates the protocol on both sides. A [`Dialect`] says how to speak to one
//! client, and [`Negotiated`] how to speak to one upstream. So the rest of the code handles calls,
//! questions and tasks in one form, and never learns either side's era.

mod capabilities;
mod dialect;
mod headers;
mod machine;
mod method;
mod negotiated;
mod negotiation;
mod questions;
mod results;
mod subscriptions;
mod tasks;

use serde::{Deserialize, Serialize};

pub use capabilities::{Features, Profile};
pub use dialect::Dialect;
pub use headers::{sole_value, without_repeats};
pub use machine::{CallStateMachine, Step};
pub use method::{Level, ListKind, Logs, Method};
pub use negotiated::{Negotiated, Opening, Stamp};
pub use negotiation::{NamedRevisions, Negotiation};
pub use questions::{Answer, Ask, Asking, Retry, asks_in_error};
pub use results::Definition;
pub use subscriptions::{Filter, Listening, Subscribing};
pub use tasks::{TaskEnding, TaskProgress, TaskView, TaskWish};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// How the gateway names itself, to clients and to upstreams.
const IMPLEMENTATION: &str = concat!(
    r#"{"name":"toolward","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}"#
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Revision {
    #[serde(rename = "2024-11-05")]
    Nov2024,
    #[serde(rename = "2025-03-26")]
    Mar2025,
    #[serde(rename = "2025-06-18")]
    Jun2025,
    #[serde(rename = "2025-11-25")]
    Nov2025,
    #[serde(rename = "2026-07-28")]
    Jul2026,
}

impl Revision {
    const NEWEST_FIRST: [Self; 5] = [
        Self::Jul2026,
        Self::Nov2025,
        Self::Jun2025,
        Self::Mar2025,
        Self::Nov2024,
    ];
    const LEGACY: Self = Self::Nov2025;
    const MODERN: Self = Self::Jul2026;

    fn parse(name: &str) -> Option<Self> {
        Self::NEWEST_FIRST
            .into_iter()
            .find(|revision| revision.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Jul2026 => "2026-07-28",
        }
    }

    fn is_modern(self) -> bool {
        self >= Self::Jul2026
    }
}
