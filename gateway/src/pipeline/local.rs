//! The requests that the gateway answers from its catalog, and completion, which only consults it.

use toolward_policy::{Direction, Kind};
use toolward_protocol::{Features, Frame, Level, ListKind, Logs, Method, Refusal};

use super::arguments::Prepared;
use super::ledger::Ledger;
use super::turn::Turn;
use super::{Gateway, Transport, flight, flows, resolve, screen};
use crate::catalog::Shown;
use crate::upstream::Event;

const NO_COMPLETIONS: &str = r#"{"completion":{"values":[]}}"#;

pub(super) async fn greet(turn: &mut Turn) -> Result<Frame, Refusal> {
    let (features, instructions) = turn.snapshot.catalog.introduction(&turn.client).await;
    if let Some(session) = turn.session.as_ref().filter(|_| {
        turn.method()
            .is_ok_and(|method| method == Method::Initialize)
    }) {
        turn.gateway.open_session(&turn.snapshot, session).await?;
    }
    Ok(turn.success(
        &turn
            .client
            .dialect
            .greeting(features, instructions.as_deref()),
    ))
}

/// Under `open_handshake`. No upstream is asked, and nothing of theirs is told.
pub(super) async fn greet_stranger(
    gateway: &Gateway,
    transport: &Transport,
    frame: &Frame,
    ledger: &mut Ledger,
) -> Result<Frame, Refusal> {
    let result = match ledger.dialect.method(frame)? {
        Method::Initialize | Method::Discover => {
            ledger.dialect.greeting(Features::lists_only(), None)
        }
        Method::Ping => "{}".into(),
        _ => return Err(Refusal::Unauthenticated),
    };
    if let Some(session) = &transport.session {
        gateway.open_session(&transport.snapshot, session).await?;
    }
    Ok(Frame::success(&ledger.id, &result))
}

/// The whole list in one page, so there is no cursor to forge or to go stale.
pub(super) async fn list(turn: &mut Turn, kind: ListKind) -> Result<Frame, Refusal> {
    if turn
        .frame
        .params()
        .string("cursor")
        .is_some_and(|cursor| !cursor.is_empty())
    {
        return Err(Refusal::UnknownHandle("cursor"));
    }
    let (catalog, client) = (&turn.snapshot.catalog, &turn.client);
    let shown = catalog.list(client, kind).await;
    let shown = turn.gateway.switches.hide(kind, shown).await;
    if shown.is_empty() {
        client
            .dialect
            .check_declared(kind, catalog.introduction(client).await.0)?;
    }
    if let Some(session) = &turn.session {
        session.seen.lock()[kind as usize].get_or_insert_with(|| Shown::digest(&shown));
    }
    let entries = Vec::from_iter(shown.iter().map(|shown| shown.definition(&client.dialect)));
    Ok(Frame::listing(&turn.ledger.id, kind.field(), &entries))
}

/// Upstreams are told with the client's next call.
pub(super) async fn set_level(turn: &mut Turn) -> Result<Frame, Refusal> {
    let level = turn.frame.params().get("level").and_then(Level::read);
    let level =
        level.ok_or_else(|| Refusal::InvalidArgument("`level` is not a log level.".into()))?;
    if let Some(session) = &turn.session {
        session.set_logs(Logs::From(level));
        turn.gateway.save_session(&turn.snapshot, session).await?;
    }
    Ok(turn.success("{}"))
}

/// Allowed to those who may use the prompt or the template that it names.
pub(super) async fn complete(turn: &mut Turn) -> Result<Frame, Refusal> {
    let found = resolve::find(turn, ListKind::Templates).await?;
    let snapshot = turn.snapshot.clone();
    let policy = &snapshot.policy;
    let permit = policy
        .permit_completion(turn.client.caller(), found.target())
        .ok_or_else(|| resolve::not_allowed(turn))?;
    let prepared = Prepared::bare(turn, found);
    let target = prepared.found.target();

    let reference = turn.frame.params().object("ref");
    reference.no_lookalikes(&["type", "name", "uri"])?;
    let other = resolve::key_of(if target.kind == Kind::Prompt {
        Kind::Resource
    } else {
        Kind::Prompt
    });
    let reference = reference
        .edit()
        .set_string(resolve::key_of(target.kind), target.name)
        .remove(other)
        .finish();
    let params = screen::redact(
        policy,
        Direction::Arguments,
        target,
        turn.frame.params().text(),
        &mut turn.ledger.record,
    )?;
    let request = turn.frame.with_params(
        &toolward_protocol::Json::new(&params)
            .edit()
            .set("ref", reference)
            .finish(),
    );

    let (records, asked) = (&turn.gateway.records, prepared.request());
    let permit =
        flows::unless_guarded(records, policy, &asked, permit, &mut turn.ledger.record).await?;
    flows::mark(records, policy, &asked).await?;
    let mut call = flight::forward(turn, &prepared, permit, request).await?;
    let reply = loop {
        if let Event::Done(reply) = call.next().await {
            turn.ledger.record.upstream_duration = Some(call.elapsed());
            break reply?;
        }
    };
    // The capability is declared if any upstream has it, so the others have nothing to suggest.
    if reply.error_code() == Some(-32601) {
        return Ok(turn.success(NO_COMPLETIONS));
    }
    screen::reply(policy, &prepared, reply, &mut turn.ledger.record)
}
