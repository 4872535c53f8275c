//! The console's files, which are built into the binary. They hold no data, so anyone may load them.

use http::StatusCode;

use super::reply::Reply;

pub(super) struct Asset {
    name: &'static str,
    text: &'static str,
}

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(Asset { name: $name, text: include_str!(concat!("../../console/", $name)) }),*]
    };
}

const ASSETS: &[Asset] = assets![
    "index.html",
    "icon.svg",
    "theme.css",
    "layout.css",
    "parts.css",
    "tables.css",
    "main.js",
    "actions.js",
    "api.js",
    "chart.js",
    "credential.js",
    "dom.js",
    "events.js",
    "format.js",
    "heartbeat.js",
    "invisible.js",
    "parts.js",
    "single-sign-on.js",
    "view.js",
    "pages/accounts.js",
    "pages/approvals.js",
    "pages/audit.js",
    "pages/callers.js",
    "pages/overview.js",
    "pages/pins.js",
    "pages/policy.js",
    "pages/sign-in.js",
    "pages/tool.js",
    "pages/tools.js",
    "pages/upstreams.js",
    "pages/why.js",
];

impl Asset {
    pub(super) fn at(path: &str) -> Option<&'static Self> {
        let name = match path {
            "/" => "index.html",
            path => path.strip_prefix("/console/")?,
        };
        ASSETS.iter().find(|asset| asset.name == name)
    }

    pub(super) fn reply(&self) -> Reply {
        let content_type = match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        Reply::new(StatusCode::OK, content_type, self.text)
    }
}
