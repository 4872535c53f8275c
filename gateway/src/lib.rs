//! Toolward, a security gateway for MCP. `pipeline` is the place to start reading.

mod admin;
mod audit;
mod auth;
mod budget;
mod catalog;
pub mod cli;
mod cohort;
mod config;
mod edge;
mod net;
mod patience;
mod pipeline;

mod store;
mod telemetry;
mod upstream;
