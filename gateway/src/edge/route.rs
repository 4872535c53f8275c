//! The MCP listener's paths.

use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RouteKind {
    Streamable,
    OldStream,
    OldMessages,
}

pub(super) struct Route {
    pub(super) kind: RouteKind,
    /// The upstream of `/servers/NAME/mcp`.
    pub(super) only: Option<Arc<str>>,
}

impl Route {
    /// A trailing slash makes no difference, since many clients don't follow a redirect.
    pub(super) fn of(path: &str) -> Option<Self> {
        let (kind, only) = match path.strip_suffix('/').unwrap_or(path) {
            "/mcp" => (RouteKind::Streamable, None),
            "/sse" => (RouteKind::OldStream, None),
            "/messages" => (RouteKind::OldMessages, None),
            path => (
                RouteKind::Streamable,
                Some(path.strip_prefix("/servers/")?.strip_suffix("/mcp")?.into()),
            ),
        };
        Some(Self { kind, only })
    }
}

impl RouteKind {
    pub(super) fn methods(self) -> &'static str {
        match self {
            Self::Streamable => "GET, POST, DELETE",
            Self::OldStream => "GET",
            Self::OldMessages => "POST",
        }
    }
}
