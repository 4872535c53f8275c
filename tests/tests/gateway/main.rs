//! The gateway as its peers meet it: the wire, the revisions, federation and bad days.

#![cfg(test)]

mod apps;
mod bad_days;
mod batches;
mod bounds;
mod careless_entries;
mod careless_replies;
mod catalog;
mod child_exits;
mod child_network;
mod children;
mod completions;
mod cookies;
mod desktop;
mod edge;
mod error_statuses;
mod federation;
mod forwarded_headers;
mod frames;
mod handshakes;
mod header_mismatch;
mod labels;
mod links;
mod locks;
mod names;
mod notifications;
mod old_transport;
mod questions;
mod quirks;
mod readiness;
mod redaction;
mod refusals;
mod repeated_headers;
mod revisions;
mod rig;
mod sessions;
mod smuggling;
mod statuses;
mod streams;
mod tasks;
mod untrusted;
mod url_elicitation;
mod validity;
mod withdrawals;

#[test]
fn sessions_streams_questions_and_tasks_are_the_same_on_redis() {
    let stateful = [
        "sessions::",
        "streams::",
        "questions::",
        "tasks::",
        "old_transport::",
    ];
    toolward_tests::again_on_redis(&stateful);
}
