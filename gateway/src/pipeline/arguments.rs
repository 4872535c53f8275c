//! The arguments that the upstream will get: masked, with `set` applied, and valid. The policy
//! judges these, and these are what is sent.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use toolward_policy::{Caller, Direction, Kind, Policy, Request, Target, ToolRules};
use toolward_protocol::{Frame, Json, Refusal, Retry};

use super::turn::Turn;
use super::{resolve, screen};
use crate::catalog::Found;

#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) caller: Arc<Caller>,
    pub(super) found: Found,
    arguments: Arguments,
    /// The upstream's own `requestState` to repeat the call with, as JSON text.
    pub(super) state: Option<String>,
}

#[derive(Clone)]
enum Arguments {
    /// Those of this request.
    AsSent(Frame),
    Changed(Cow<'static, str>),
}

pub(super) fn prepare(turn: &mut Turn, found: Found) -> Result<Prepared, Refusal> {
    let sent = sent_in(&turn.frame);
    if !sent.is_object() {
        return Err(Refusal::InvalidArgument(
            "The arguments must be an object.".into(),
        ));
    }
    let mut prepared = Prepared::bare(turn, found);
    let (policy, record) = (&turn.snapshot.policy, &mut turn.ledger.record);
    let target = prepared.found.target();
    if let Some(entry) = &prepared.found.entry {
        entry.no_lookalikes(target, sent)?;
        if turn.mirrored {
            turn.client.dialect.check_mirrored(
                &turn.client.principal.headers,
                Json::new(&entry.text),
                sent,
            )?;
        }
    }

    let mut arguments = screen::redact(policy, Direction::Arguments, target, sent.text(), record)?;
    if let Some((rules, entry)) = prepared.rules(policy).zip(prepared.found.entry.as_ref()) {
        if let Cow::Owned(set) = rules.apply_set(&Request {
            arguments: &arguments,
            ..prepared.request()
        })? {
            arguments = set.into();
        }
        let set_names = Vec::from_iter(rules.set_names());
        let json = match &arguments {
            Cow::Borrowed(_) => sent,
            Cow::Owned(changed) => Json::new(changed),
        };
        entry
            .input_schema(target.upstream)
            .check(json, rules.arguments, &set_names)
            .map_err(Refusal::InvalidArgument)?;
    }
    prepared.arguments = match arguments {
        Cow::Owned(changed) if changed != sent.text() => {
            record.arguments = Some(turn.gateway.records.audit.arguments(Json::new(&changed)));
            Arguments::Changed(changed.into())
        }
        _ => Arguments::AsSent(turn.frame.uncharged()),
    };
    Ok(prepared)
}

fn sent_in(request: &Frame) -> Json<'_> {
    let arguments = request.params().get("arguments");
    (arguments.filter(|arguments| !arguments.is_null())).unwrap_or(Json::EMPTY)
}

impl Prepared {
    pub(super) fn bare(turn: &Turn, found: Found) -> Self {
        Self {
            caller: turn.client.principal.sign_in.caller.clone(),
            found,
            arguments: Arguments::Changed("{}".into()),
            state: None,
        }
    }

    pub(super) fn request(&self) -> Request<'_> {
        Request {
            caller: &self.caller,
            target: self.found.target(),
            arguments: self.arguments(),
            definition: self.found.definition(),
            now: SystemTime::now(),
        }
    }

    /// How much memory keeping it takes.
    pub(super) fn size(&self) -> usize {
        match &self.arguments {
            Arguments::AsSent(request) => request.text().len(),
            Arguments::Changed(arguments) => arguments.len(),
        }
    }

    fn arguments(&self) -> &str {
        match &self.arguments {
            Arguments::AsSent(request) => sent_in(request).text(),
            Arguments::Changed(arguments) => arguments,
        }
    }

    /// `None` for anything but a tool.
    pub(super) fn rules<'a>(&self, policy: &'a Policy) -> Option<ToolRules<'a>> {
        (self.found.kind == Kind::Tool)
            .then(|| policy.tool(self.found.upstream.name(), &self.found.name))
    }

    /// The client's frame, with the upstream's own name and the prepared arguments spliced in.
    pub(super) fn frame(&self, turn: &mut Turn) -> Result<Frame, Refusal> {
        let (params, key) = (turn.frame.params(), resolve::key_of(self.found.kind));
        let retry = Retry::of(params);
        let is_retry = retry.state.is_some() || retry.answers.is_some();
        let is_renamed = params.string(key).as_deref() != Some(&self.found.name);
        let sent = params.get("arguments").unwrap_or(Json::EMPTY);
        let arguments = self.arguments();
        let is_changed = !std::ptr::eq(sent.text(), arguments) && sent.text() != arguments;
        if !is_retry && !is_renamed && !is_changed {
            return Ok(turn.frame.clone());
        }
        let mut edit = params.edit();
        if is_renamed {
            edit = edit.set_string(key, &self.found.name);
        }
        if is_changed {
            edit = edit.set("arguments", arguments);
        }
        let mut params = edit.finish();

        if is_retry {
            let (policy, record) = (&turn.snapshot.policy, &mut turn.ledger.record);
            let may_ask = |name: &str| {
                policy.lists(
                    &self.caller,
                    Target {
                        kind: Kind::Ask,
                        name,
                        ..self.found.target()
                    },
                    None,
                )
            };
            if !retry.answers_only(may_ask) {
                return Err(Refusal::Denied(
                    "The request answers a question that this server may not ask.".into(),
                ));
            }
            let answers = retry.answers.map(|answers| {
                screen::redact(
                    policy,
                    Direction::Arguments,
                    self.found.target(),
                    answers.text(),
                    record,
                )
            });
            let answers = answers.transpose()?;
            params = Retry {
                state: self.state.as_deref().map(Json::new),
                answers: answers.as_deref().map(Json::new),
            }
            .write(Json::new(&params));
        }
        Ok(turn.frame.with_params(&params))
    }
}
