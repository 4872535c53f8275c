//! Toolward against real counterparts: the official SDKs' clients and servers, the reference
//! servers from npm, the Inspector and the conformance suite.

#![cfg(test)]

mod apps;
mod careless_lists;
mod conformance;
mod generated_schemas;
mod imported;
mod inspector;
mod knowledge_base;
mod matrix;
mod npm_servers;
mod sdk_client;
mod servers;
mod starter;
