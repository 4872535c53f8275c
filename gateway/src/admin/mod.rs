//! The admin listener: metrics, health and the console's files for anyone who can reach it,
//! approvals for signed-in callers, and the rest of the API for callers who match `admin.who`.

mod accounts;
mod actions;
mod actor;
mod approvals;
mod body;
mod callers;
mod console;
mod explain;
mod health;
mod history;
mod pins;
mod reply;
mod route;
mod settings;
mod sign_in;
mod stats;
mod tools;
mod trail;

use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderValue, StatusCode};
use serde_json::json;
use toolward_protocol::Refusal;

use self::actor::{Actor, Readings};
use self::history::History;
use self::reply::{Answer, Reply};
use self::route::{Api, Reading, Route};
use self::sign_in::{Visit, session};
use crate::audit::Event;
use crate::edge::Edge;
use crate::gateway::Gateway;
use crate::net::{Exchange, Handler};
pub(crate) use accounts::{Disconnected, Disconnection};
pub(crate) use approvals::{List, Listed};
pub(crate) use callers::{CallerSetting, CallerStatus, Callers};
pub(crate) use sign_in::SingleSignOn;

pub(crate) struct Admin {
    gateway: Arc<Gateway>,
    /// For the client's address behind trusted proxies, and for the pipeline that runs test calls.
    edge: Arc<Edge>,
    readings: Readings,
    history: History,
}

impl Handler for Admin {
    async fn handle(&self, exchange: &mut Exchange) {
        let (Ok(reply) | Err(reply)) = self.answer(exchange).await;
        exchange
            .respond(reply.status, *reply.headers, reply.body)
            .await;
    }
}

impl Admin {
    pub(crate) fn new(gateway: Arc<Gateway>, edge: Arc<Edge>) -> Self {
        Self {
            history: History::read(gateway.audit.folder()),
            gateway,
            edge,
            readings: Readings::default(),
        }
    }

    async fn answer(&self, exchange: &mut Exchange) -> Answer {
        let route = Route::of(exchange.path())
            .ok_or_else(|| Reply::error(StatusCode::NOT_FOUND, "There is no such route."))?;
        let allowed = route.methods();
        if !allowed.split(", ").any(|name| name == exchange.method()) {
            let reply = Reply::error(
                StatusCode::METHOD_NOT_ALLOWED,
                &format!("This route takes {allowed}."),
            );
            return Err(reply.with(ALLOW, HeaderValue::from_static(allowed)));
        }
        let gateway = &self.gateway;
        match route {
            Route::Metrics => Ok(health::metrics(gateway).await),
            Route::Alive => Ok(Reply::text(StatusCode::OK, "ok")),
            Route::Ready => Ok(health::readiness(gateway).await),
            Route::Console(asset) => Ok(asset.reply()),
            Route::SingleSignOn => sign_in::describe(gateway),
            Route::BeginSignIn => Ok(self.visit(exchange).begin().await),
            Route::FinishSignIn => Ok(self.visit(exchange).finish().await),
            Route::SignOut => {
                let ip = self.edge.client_address(exchange);
                session::sign_out(gateway, exchange, ip).await
            }
            Route::Api(route) => {
                let ip = self.edge.client_address(exchange);
                let actor = Actor::sign_in(gateway, exchange, ip).await?;
                self.api(route, &actor, exchange).await
            }
        }
    }

    fn visit<'a>(&'a self, exchange: &'a mut Exchange) -> Visit<'a> {
        Visit {
            gateway: &self.gateway,
            ip: self.edge.client_address(exchange),
            exchange,
        }
    }

    async fn api(&self, route: Api, actor: &Actor, exchange: &mut Exchange) -> Answer {
        let gateway = &self.gateway;
        let query = exchange.query().unwrap_or_default().to_owned();
        // The audit record leaves out the query, where somebody may have put a key by mistake.
        let request = format!("{} {}", exchange.method(), exchange.path());
        if let Err(refusal) = gateway.blocks.check(actor.caller()).await {
            return Err(actor.refuse(gateway, &request, &refusal).await);
        }
        match route {
            Api::SignIn => {
                // If the audit log is down, the record waits for it. The sign-in still succeeds, so
                // that the console can show what is wrong.
                let _ = gateway.audit.event(&actor.event("admin_sign_in")).await;
                let (caller, snapshot) = (actor.caller(), gateway.snapshot());
                let approver = snapshot.policy.approvers().any(|by| by.matches(caller));
                Reply::json(
                    &json!({ "caller": caller, "admin": actor.is_admin, "approver": approver }),
                )
            }
            Api::Approvals => approvals::list(gateway, actor, &self.readings).await,
            Api::Decide(id, status) => approvals::decide(gateway, actor, &id, status).await,
            _ if !actor.is_admin => {
                let message = "This route is for callers who match `admin.who`.";
                Err((actor.refuse(gateway, &request, &Refusal::Denied(message.into()))).await)
            }
            Api::Block => callers::set(gateway, actor, exchange).await,
            Api::Disconnect => accounts::disconnect(gateway, actor, exchange).await,
            Api::Switch(id) => actions::switch(gateway, actor, &id, exchange).await,
            Api::Test(id) => actions::test(&self.edge.pipeline, actor, &id, exchange).await,
            Api::Read(reading) => {
                let event = Event {
                    detail: Some(&request),
                    ..actor.event("admin_read")
                };
                let _written_when_the_log_is_back =
                    self.readings.record(gateway, actor, &request, &event).await;
                match reading {
                    Reading::Tools => tools::list(gateway).await,
                    Reading::Tool(id) => tools::definition(gateway, &id).await,
                    Reading::Callers => callers::list(gateway).await,
                    Reading::Accounts => accounts::list(gateway, &query).await,
                    Reading::Stats => stats::stats(gateway, &self.history).await,
                    Reading::Upstreams => stats::upstreams(gateway).await,
                    Reading::Policy => settings::policy(gateway),
                    Reading::Pins => pins::compare(gateway).await,
                    Reading::Audit => trail::list(gateway, &query).await,
                    Reading::Explain(id) => explain::request(gateway, id).await,
                }
            }
        }
    }
}
