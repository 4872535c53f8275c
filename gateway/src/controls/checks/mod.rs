//! The policy's `checks`: asking a service, and what follows from its answer or from its failure.

mod decision;
mod input;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use tokio::time::timeout;
use toolward_policy::{Check, OnError, Phase, Policy};
use toolward_protocol::{Fault, Refusal, Strictness};

use self::decision::{Decision, Failure};
pub(crate) use self::input::{Input, Message};
use super::built_in;
use crate::audit::{CheckOutcome, CheckRecord, Record};
use crate::budget::Account;
use crate::config::{Bounds, Config, Service};
use crate::net::{Client, ReadError, TlsError, Trust};
use crate::telemetry::Metrics;

/// Beside a rewrite, an answer has a message and whatever else its service adds.
const ENVELOPE: usize = 64 << 10;

/// The question, and a rewrite as it is read and as it is kept. Room is found first, since a wait for it
/// later would count as the service's lateness.
const COPIES: usize = 3;

/// The services of one config.
pub(crate) struct Checks {
    services: Vec<(Service, Client)>,
    bounds: Bounds,
    metrics: Arc<Metrics>,
}

impl Checks {
    /// A service that `previous` had too keeps its connections.
    pub(crate) fn new(
        config: &Config,
        policy: &Policy,
        metrics: &Arc<Metrics>,
        previous: Option<&Self>,
    ) -> Result<Self, TlsError> {
        let connect = |service: &Service| {
            let mut old = previous.iter().flat_map(|previous| &previous.services);
            let client = match old.find(|(settings, _)| settings == service) {
                Some((_, kept)) => kept.clone(),
                None => Client::new(Trust {
                    ca: service.ca.clone(),
                    certificate: service.client_cert.clone(),
                })?,
            };
            Ok((service.clone(), client))
        };
        for check in policy.checks() {
            metrics.expect_check_errors(&check.name);
        }
        Ok(Self {
            services: config
                .services
                .iter()
                .map(connect)
                .collect::<Result<_, _>>()?,
            bounds: config.bounds,
            metrics: metrics.clone(),
        })
    }

    /// Asks each in turn about what the one before has left. Gives the last rewrite, if there is one.
    pub(crate) async fn ask_all(
        &self,
        checks: &[&Check],
        input: Input<'_>,
        record: &mut Record,
    ) -> Result<Option<String>, Refusal> {
        let mut rewritten = None;
        for check in checks {
            let json = rewritten.as_deref().unwrap_or(input.json);
            rewritten = self
                .ask(check, Input { json, ..input }, record)
                .await?
                .or(rewritten);
        }
        Ok(rewritten)
    }

    /// Gives the service's rewrite, if it makes one and the check is enforced.
    pub(crate) async fn ask(
        &self,
        check: &Check,
        input: Input<'_>,
        record: &mut Record,
    ) -> Result<Option<String>, Refusal> {
        // Not a failure of the service, or a caller could fill its share to have `on_error` let it through.
        let mut charge = Account::of(input.caller).charge();
        if !charge.copy(COPIES * input.size()).await {
            if check.shadow {
                return Ok(None);
            }
            record.rule = Some(built_in::BOUNDS.into());
            return Err(Refusal::NoRoom);
        }
        let began = Instant::now();
        let decision = self.decision(check, &input, &record.request_id).await;
        let may_pass = check.shadow
            || check.on_error == OnError::Allow
                && decision.as_ref().is_err_and(|it| !it.is_unreadable);
        let decision = decision.map_err(|Failure { cause, .. }| {
            let (service, check) = (check.service.as_str(), &check.name);
            format!("the service `{service}` of the check `{check}` failed: {cause}")
        });
        let phase = input.message.phase();
        let outcome = match &decision {
            Ok(Decision::Allow) => CheckOutcome::Allow,
            Ok(Decision::Deny(_)) => CheckOutcome::Deny,
            Ok(Decision::Rewrite(_)) => CheckOutcome::Rewrite,
            Err(_) => CheckOutcome::Error,
        };
        let noted = CheckRecord {
            name: check.name.clone(),
            phase,
            outcome,
            shadow: check.shadow,
        };
        self.metrics.check(&noted, began.elapsed());
        if !record.checks.contains(&noted) {
            record.checks.push(noted);
        }
        let refusal = match (decision, phase) {
            (Ok(Decision::Allow), _) => return Ok(None),
            (Ok(_), _) if check.shadow => {
                if !record.shadow.contains(&check.name) {
                    record.shadow.push(check.name.clone());
                }
                return Ok(None);
            }
            (Ok(Decision::Rewrite(json)), _) => return Ok(Some(json)),
            (Err(cause), _) if may_pass => {
                tracing::warn!(
                    request = record.request_id,
                    cause,
                    "a message passes unchecked"
                );
                return Ok(None);
            }
            (Err(cause), Phase::Arguments) => Refusal::unavailable(Fault::Unchecked, cause),
            (Err(cause), Phase::Results) => Refusal::unavailable(Fault::ResultUnchecked, cause),
            (Ok(Decision::Deny(message)), Phase::Arguments) => Refusal::Denied(
                message.unwrap_or_else(|| "A check does not allow this call.".into()),
            ),
            (Ok(Decision::Deny(message)), Phase::Results) => {
                let why = message
                    .map(|message| format!(" {message}"))
                    .unwrap_or_default();
                Refusal::Denied(format!(
                    "The request ran, but its result may not be passed on.{why}"
                ))
            }
        };
        record.rule = Some(check.name.clone());
        Err(refusal)
    }

    async fn decision(
        &self,
        check: &Check,
        input: &Input<'_>,
        request_id: &str,
    ) -> Result<Decision, Failure> {
        let found = self
            .services
            .iter()
            .find(|(service, _)| service.name == *check.service);
        let (service, client) =
            found.ok_or_else(|| Failure::no_decision("the config doesn't have it"))?;
        // A result, or a client's answer, is one level deeper in a decision than in its frame.
        let depth = self.bounds.depth + 1;
        let (limit, strictness) = match input.message.phase() {
            Phase::Arguments => (self.bounds.request, Strictness::for_clients(depth)),
            Phase::Results => (self.bounds.response, Strictness::for_upstreams(depth)),
        };
        let mut headers = service.headers.clone();
        for name in [CONTENT_TYPE, ACCEPT] {
            headers.insert(name, HeaderValue::from_static("application/json"));
        }
        let (url, body) = (service.url.expose(), Bytes::from(input.body(request_id)));
        let exchange = async {
            let send = || client.send(Method::POST, url, headers.clone(), body.clone());
            // The service may just have closed an idle connection, and a question is safe to repeat.
            let mut response = match send().await {
                Ok(response) => response,
                Err(_) => send().await.map_err(Failure::no_decision)?,
            };
            if response.status != StatusCode::OK {
                return Err(Failure::no_decision(format!(
                    "it answered {}",
                    response.status
                )));
            }
            let answer = response.bytes(limit.saturating_add(ENVELOPE)).await;
            answer.map_err(|error| match error {
                ReadError::TooLarge(_) => Failure::unreadable(error),
                ReadError::Broken(_) => Failure::no_decision(error),
            })
        };
        let late = |_| Err(Failure::no_decision(client.no_reply(url, service.timeout)));
        let answer = timeout(service.timeout, exchange)
            .await
            .unwrap_or_else(late)?;
        Decision::read(&answer, input, strictness)
    }
}
