//! The requests that a client may make. A method that isn't here is refused.

use serde::{Deserialize, Serialize};

use super::Revision;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Initialize,
    Discover,
    Ping,
    List(ListKind),
    CallTool,
    GetPrompt,
    ReadResource,
    Complete,
    SetLevel,
    Subscribe,
    Unsubscribe,
    Listen,
    GetTask,
    TaskResult,
    UpdateTask,
    CancelTask,
    ListTasks,
}

#[derive(Clone, Copy)]
enum Eras {
    Both,
    Legacy,
    Modern,
}

const METHODS: [(&str, Method, Eras); 20] = [
    ("tools/call", Method::CallTool, Eras::Both),
    ("prompts/get", Method::GetPrompt, Eras::Both),
    ("resources/read", Method::ReadResource, Eras::Both),
    (
        ListKind::Tools.method(),
        Method::List(ListKind::Tools),
        Eras::Both,
    ),
    (
        ListKind::Prompts.method(),
        Method::List(ListKind::Prompts),
        Eras::Both,
    ),
    (
        ListKind::Resources.method(),
        Method::List(ListKind::Resources),
        Eras::Both,
    ),
    (
        ListKind::Templates.method(),
        Method::List(ListKind::Templates),
        Eras::Both,
    ),
    ("completion/complete", Method::Complete, Eras::Both),
    ("tasks/get", Method::GetTask, Eras::Both),
    ("tasks/cancel", Method::CancelTask, Eras::Both),
    ("initialize", Method::Initialize, Eras::Legacy),
    ("ping", Method::Ping, Eras::Legacy),
    ("logging/setLevel", Method::SetLevel, Eras::Legacy),
    ("resources/subscribe", Method::Subscribe, Eras::Legacy),
    ("resources/unsubscribe", Method::Unsubscribe, Eras::Legacy),
    ("tasks/result", Method::TaskResult, Eras::Legacy),
    ("tasks/list", Method::ListTasks, Eras::Legacy),
    ("server/discover", Method::Discover, Eras::Modern),
    ("subscriptions/listen", Method::Listen, Eras::Modern),
    ("tasks/update", Method::UpdateTask, Eras::Modern),
];

impl Method {
    /// The gateway's own spelling of a method that some revision has, fit for a metric's label.
    pub fn known(name: &str) -> Option<&'static str> {
        METHODS
            .iter()
            .map(|(known, ..)| *known)
            .find(|known| *known == name)
    }

    /// Whether the request is about a task, which is running already or has ended.
    pub fn is_about_tasks(self) -> bool {
        matches!(
            self,
            Self::GetTask
                | Self::TaskResult
                | Self::UpdateTask
                | Self::CancelTask
                | Self::ListTasks
        )
    }

    pub(super) fn parse(name: &str, revision: Revision) -> Option<Self> {
        let (_, method, eras) = METHODS.iter().find(|(known, ..)| *known == name)?;
        let exists = match eras {
            Eras::Both => true,
            Eras::Legacy => !revision.is_modern(),
            Eras::Modern => revision.is_modern(),
        };
        exists.then_some(*method)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl ListKind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub const fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The result's field that holds the entries.
    pub fn field(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    /// The field that identifies an entry of the list.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    pub fn changed(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
        }
    }
}

/// The severity of a log message, least severe first (RFC 5424).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Level {
    pub fn read(json: crate::wire::Json<'_>) -> Option<Self> {
        serde_json::from_str(json.text()).ok()
    }

    pub(super) fn to_json(self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// The log messages that a client wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Logs {
    None,
    /// The client set no level, so it gets whatever the upstream sends by default.
    Unsaid,
    From(Level),
}

impl Logs {
    pub fn chosen(self) -> Option<Level> {
        match self {
            Self::From(level) => Some(level),
            Self::None | Self::Unsaid => None,
        }
    }

    pub fn least(self) -> Option<Level> {
        if self == Self::Unsaid {
            Some(Level::Debug)
        } else {
            self.chosen()
        }
    }
}
