//! Calls that wait for a client to come back with answers.
//!
//! The `requestState` that the client is given is sealed, expires, and opens only for the same
//! caller and the same call. Inside is either the upstream's own state, so that any gateway with
//! the secret can take the retry, or the id of a call that this process holds open.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use toolward_protocol::{Dialect, Frame, Json, Refusal, Retry};

use super::arguments::Prepared;
use super::flight::Flight;
use super::placement::unstamp;
use super::questions;
use super::turn::Turn;
use crate::store::random_id;
use crate::upstream::Question;

const PURPOSE: &str = "request state";
const LASTS: Duration = Duration::from_secs(10 * 60);
const MAX_PER_CALLER: usize = 256;
const HELD: &str = "held:";
const UPSTREAMS: &str = "upstream:";

/// By the caller's id, oldest first.
#[derive(Default)]
pub(super) struct Held(Mutex<HashMap<String, Vec<Waiting>>>);

struct Waiting {
    id: String,
    since: Instant,
    flight: Box<Flight>,
}

pub(super) enum Resumed {
    /// It has been given the answers that came.
    Held(Box<Flight>),
    Afresh(Prepared),
}

/// Ends this turn with the flight's questions, and keeps the flight.
pub(super) fn hold(turn: &Turn, flight: Box<Flight>) -> Result<Frame, Refusal> {
    let id = random_id();
    let sealed = seal(turn, &flight.prepared, &format!("{HELD}{id}"));
    let reply = ask(turn, &flight.questions, &turn.gateway.records.stamp(sealed));
    flight.call.set_aside(true);
    let mut held = turn.gateway.held.0.lock();
    let waiting = held.entry(flight.prepared.caller.id()).or_default();
    if waiting.len() >= MAX_PER_CALLER {
        waiting.remove(0);
    }
    waiting.push(Waiting {
        id,
        since: Instant::now(),
        flight,
    });
    Ok(reply)
}

/// Ends this turn with the questions, and keeps nothing.
pub(super) fn hand_back(
    turn: &Turn,
    call: &Prepared,
    questions: &[Question],
    state: &str,
) -> Frame {
    ask(
        turn,
        questions,
        &seal(turn, call, &format!("{UPSTREAMS}{state}")),
    )
}

pub(super) fn resume(turn: &mut Turn, mut call: Prepared) -> Result<Resumed, Refusal> {
    let Some(sealed) = Retry::of(turn.frame.params()).state else {
        return Ok(Resumed::Afresh(call));
    };
    let unknown = || Refusal::UnknownHandle("requestState");
    let opened = sealed.as_str().and_then(|sealed| {
        let sealed = unstamp(&sealed).map_or(&*sealed, |(sealed, _)| sealed);
        turn.gateway
            .records
            .keyring
            .open(PURPOSE, &binding(turn, &call), sealed)
    });
    let opened = opened
        .and_then(|opened| String::from_utf8(opened).ok())
        .ok_or_else(unknown)?;
    if let Some(state) = opened.strip_prefix(UPSTREAMS) {
        call.state = Some(state.to_owned()).filter(|state| !Json::new(state).is_null());
        return Ok(Resumed::Afresh(call));
    }
    let id = opened.strip_prefix(HELD).ok_or_else(unknown)?;
    let mut flight = turn
        .gateway
        .held
        .take(&call.caller.id(), id)
        .ok_or_else(unknown)?;
    flight.call.set_aside(false);
    questions::answer_from(turn, call.found.target(), &mut flight.questions);
    Ok(Resumed::Held(flight))
}

impl Held {
    /// Dropping a flight cancels its call.
    pub(super) fn drop_expired(&self) {
        self.0.lock().retain(|_, waiting| {
            waiting.retain(|waiting| waiting.since.elapsed() < LASTS);
            !waiting.is_empty()
        });
    }

    fn take(&self, caller: &str, id: &str) -> Option<Box<Flight>> {
        let mut held = self.0.lock();
        let waiting = held.get_mut(caller)?;
        let index = waiting.iter().position(|waiting| waiting.id == id)?;
        Some(waiting.remove(index).flight)
    }
}

fn seal(turn: &Turn, call: &Prepared, state: &str) -> String {
    turn.gateway.records.keyring.seal(
        PURPOSE,
        &binding(turn, call),
        state.as_bytes(),
        SystemTime::now() + LASTS,
    )
}

fn ask(turn: &Turn, questions: &[Question], sealed: &str) -> Frame {
    turn.success(&Dialect::input_required(
        questions.iter().map(|question| &question.ask),
        sealed,
    ))
}

/// The arguments are the client's own, since what `set` makes of them may change with the time.
fn binding(turn: &Turn, call: &Prepared) -> String {
    let (target, arguments) = (
        call.found.target(),
        turn.frame.params().object("arguments").canonical(),
    );
    turn.gateway.records.keyring.digest(
        PURPOSE,
        &[
            &call.caller.id(),
            turn.frame.method(),
            target.upstream,
            target.name,
            &arguments,
        ],
    )
}
