//! The harness for black-box tests: the real `toolward` binary between a raw client and scripted
//! upstreams, on blocking sockets and port 0. Build the binary first: `cargo build -p toolward`.
//!
//! ```no_run
//! use toolward_tests::{Setup, Upstream, json};
//!
//! let orders = Upstream::legacy()
//!     .tools(["search", "delete"])
//!     .on_tool("search", |call| call.reply_text("2 orders"));
//! let gateway = Setup::new()
//!     .upstream("orders", &orders)
//!     .policy("{version: 1, rules: [{name: look, allow: {tools: [orders/search]}}]}")
//!     .start();
//!
//! let alice = gateway.modern("alice");
//! assert_eq!(alice.tools(), ["orders_search"]);
//! assert_eq!(alice.call("orders_search", json!({})).text(), "2 orders");
//! assert_eq!(alice.call("orders_delete", json!({})).code(), -32602);
//! assert_eq!(orders.calls().len(), 1);
//! ```
//!
//! The gateway makes requests of its own to an upstream (discovery, lists, a stream for changes),
//! so tests count calls, not connections.

#![expect(
    clippy::expect_used,
    clippy::panic,
    reason = "the harness fails a test by panicking"
)]

pub mod accounts;
mod authority;
mod cases;
mod client;
pub mod counterparts;
mod folder;
mod follow_up;
mod gateway;
pub mod http;
mod nginx;
mod port;
mod program;
mod proxy;
mod redis;
mod refused_start;
mod reply;
mod revision;
mod service;
mod setup;
pub mod sso;
mod upstream;
mod usage;
mod wait;

pub use authority::Authority;
pub use cases::{at_once, each, pairs};
pub use client::Client;
pub use folder::{Folder, Ran, binary};
pub use follow_up::{ELICIT, UPDATED, question};
pub use gateway::Gateway;
pub use nginx::Nginx;
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use program::Program;
pub use proxy::{Tinyproxy, own_proxies, without_own_proxies};
pub use redis::{Redis, again_on_redis};
pub use reply::{Frames, Reply};
pub use revision::{LEGACY, MODERN, REVISIONS};
pub use serde_json::{Value, json};
pub use service::Service;
pub use setup::{ALLOW_ALL, Setup, key_of};
pub use upstream::{Call, Child, Kind, Received, Stage, Tasks, Upstream};
pub use usage::Usage;
pub use wait::{Gate, WAIT_TIMEOUT, eventually, wait_for};
