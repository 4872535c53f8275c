//! The way out to the web: an HTTP client, and Tavily's search API.

mod connector;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ureq::Agent;

use self::connector::Outbound;
use crate::Error;

/// A client that follows the proxy variables, trusts the system's roots, and gives each request
/// `timeout` in all. It blocks, so it must not be called from async code.
pub fn agent(timeout: Duration) -> Agent {
    let config = Agent::config_builder()
        .proxy(None)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(timeout));
    Agent::with_parts(config.build(), Outbound, Outbound)
}

pub struct Tavily {
    agent: Agent,
    url: String,
    key: String,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct WebResults {
    pub results: Vec<WebResult>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct WebResult {
    pub title: String,
    pub url: String,
    /// The part of the page that bears on the query.
    pub content: String,
    pub score: f64,
}

impl Tavily {
    pub fn new(base_url: &str, key: String) -> Self {
        let url = format!("{}/search", base_url.trim_end_matches('/'));
        Self {
            agent: agent(Duration::from_secs(30)),
            url,
            key,
        }
    }

    pub fn search(&self, query: &str, limit: usize) -> Result<WebResults, Error> {
        let body = serde_json::json!({ "query": query, "max_results": limit });
        let reply = self
            .agent
            .post(&self.url)
            .header("Authorization", format!("Bearer {}", self.key))
            .content_type("application/json")
            .send(body.to_string())
            .and_then(|mut reply| reply.body_mut().read_to_vec())
            .map_err(|error| failure(cause(&error), &error))?;
        let mut found: WebResults = serde_json::from_slice(&reply)
            .map_err(|error| failure("its answer can't be read", &error))?;
        found.results.truncate(limit);
        Ok(found)
    }
}

fn cause(error: &ureq::Error) -> &'static str {
    match error {
        ureq::Error::StatusCode(400) => "it refused the query, which may be too long",
        ureq::Error::StatusCode(401) => "it refused this server's key",
        ureq::Error::StatusCode(407) => "this server's proxy wants other credentials",
        ureq::Error::StatusCode(429) => "it is getting too many requests; try again later",
        ureq::Error::StatusCode(432 | 433) => "this server's plan is used up",
        ureq::Error::StatusCode(_) => "it answered with an error",
        _ => "it did not answer",
    }
}

fn failure(cause: &str, detail: &dyn std::error::Error) -> Error {
    tracing::warn!("web search failed: {detail}");
    Error::Refused(format!("The web search service failed: {cause}."))
}
