//! The second stage: the request as its upstream will get it. The arguments are masked, have `set`
//! applied and are valid, and the name is the upstream's own.

mod rewrite;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use toolward_policy::{Caller, Direction, Kind, Outgoing, Request, Target};
use toolward_protocol::{Frame, Json, Refusal, Retry};

use self::rewrite::Rewrite;
use super::confirm::Answered;
use super::resolve::{Purpose, Resolved};
use crate::audit::Arguments;
use crate::catalog::Found;
use crate::controls::{built_in, redaction};
use crate::request::{RequestContext, key_of};
use crate::session::RequestState;

/// Nothing changes it once it is made, so what the policy judges is what is sent.
#[derive(Clone)]
pub(super) struct Prepared {
    caller: Arc<Caller>,
    found: Found,
    purpose: Purpose,
    frame: Frame,
    /// The id of the suspended call that the request answers.
    resumes: Option<String>,
    /// The user's answer, if the request repeats a call that was to be confirmed.
    confirmation: Option<Box<Answered>>,
    rewrite: Option<Arc<Rewrite>>,
}

impl Prepared {
    pub(super) fn new(context: &mut RequestContext, resolved: Resolved) -> Result<Self, Refusal> {
        let (found, purpose) = resolved.into_parts();
        let caller = context.client.principal.sign_in.caller.clone();
        let mut call = Self {
            caller,
            found,
            purpose,
            frame: context.frame.clone(),
            resumes: None,
            confirmation: None,
            rewrite: None,
        };
        let params = match purpose {
            Purpose::Call => call.params_of_call(context)?,
            Purpose::Completion => Some(call.params_of_completion(context)?),
            // The upstream is sent a request of the gateway's own, for the target alone.
            Purpose::Subscription => None,
        };
        if let Some(params) = params {
            call.frame = context.frame.with_params(&params);
        }
        Ok(call)
    }

    pub(super) fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    pub(super) fn found(&self) -> &Found {
        &self.found
    }

    pub(super) fn target(&self) -> Target<'_> {
        self.found.target()
    }

    pub(super) fn purpose(&self) -> Purpose {
        self.purpose
    }

    pub(super) fn resumes(&self) -> Option<&str> {
        self.resumes.as_deref()
    }

    pub(super) fn confirmation(&self) -> Option<&Answered> {
        self.confirmation.as_deref()
    }

    /// As the upstream gets them.
    pub(super) fn arguments_text(&self) -> &str {
        self.frame.arguments().text()
    }

    pub(super) fn outgoing(&self) -> Outgoing<'_> {
        Outgoing {
            caller: &self.caller,
            target: self.target(),
            frame: &self.frame,
            definition: self.found.definition(),
            now: SystemTime::now(),
        }
    }

    pub(super) fn request(&self) -> Request<'_> {
        self.outgoing().request()
    }

    /// How much memory keeping the call takes.
    pub(super) fn size(&self) -> usize {
        self.frame.text().len()
    }

    /// For keeping under another charge, after the call has ended.
    pub(super) fn uncharged(&self) -> Self {
        Self {
            frame: self.frame.uncharged(),
            rewrite: None,
            ..self.clone()
        }
    }

    /// The `requestState` with which the client can repeat this request, and no other.
    pub(super) fn seal(&self, context: &RequestContext, state: &RequestState) -> String {
        self.with_binding(context, |binding| {
            state.seal(&context.gateway.keyring, binding)
        })
    }

    /// `None` if the client's own params will do.
    fn params_of_call(&mut self, context: &mut RequestContext) -> Result<Option<String>, Refusal> {
        let request = context.frame.clone();
        let (params, key) = (request.params(), key_of(self.found.kind));
        let arguments = self.arguments(context)?;
        // `null` stands for no arguments, which not every server knows.
        let arguments = arguments.or_else(|| {
            params
                .get("arguments")
                .filter(|sent| sent.is_null())
                .map(|_| "{}".into())
        });
        let is_renamed = params.string(key).as_deref() != Some(&self.found.name);
        let retry = Retry::of(params);
        let is_retry = retry.state.is_some() || retry.answers.is_some();
        if !is_retry && !is_renamed && arguments.is_none() {
            return Ok(None);
        }
        let mut edit = params.edit();
        if is_renamed {
            edit = edit.set_string(key, &self.found.name);
        }
        if let Some(arguments) = arguments {
            edit = edit.set("arguments", arguments);
        }
        let params = edit.finish();
        if !is_retry {
            return Ok(Some(params));
        }
        self.params_of_retry(context, &retry, Json::new(&params))
            .map(Some)
    }

    /// `None` if the arguments go as they were sent.
    fn arguments(&self, context: &mut RequestContext) -> Result<Option<String>, Refusal> {
        let (sent, is_clients) = (self.frame.arguments(), self.rewrite.is_none());
        if !sent.is_object() {
            return Err(Refusal::InvalidArgument(
                "The arguments must be an object.".into(),
            ));
        }
        let (policy, record) = (&context.snapshot.policy, &mut context.audit.record);
        let (target, entry) = (self.target(), self.found.entry.as_ref());
        if let Some(entry) = entry {
            (entry.no_lookalikes(target, sent))
                .inspect_err(|_| record.rule = Some(built_in::SCHEMA.into()))?;
            if context.mirrored && is_clients {
                let (dialect, headers) =
                    (&context.client.dialect, &context.client.principal.headers);
                dialect.check_mirrored(headers, Json::new(entry.valid_text()), sent)?;
            }
        }
        let keyring = &context.gateway.keyring;
        let recorded = |arguments| Arguments::new(arguments, policy, Some(target), keyring);
        if !is_clients || policy.scrubs_by_target() && record.arguments.is_some() {
            record.arguments = Some(recorded(sent));
        }
        let rules = policy.tool_rules(target);
        let prepared = policy.prepare(&self.request(), rules.as_ref());
        redaction::note(
            Direction::Arguments,
            prepared.counts,
            prepared.blocked_by,
            record,
        )?;
        // A mask in a rewrite is the gateway's or the service's, and is meant to be sent.
        if is_clients {
            (prepared.masks).inspect_err(|_| record.rule = Some(built_in::MASKS.into()))?;
        }
        let changed =
            match (prepared.arguments).inspect_err(|_| record.rule = Some(built_in::SET.into()))? {
                Cow::Owned(changed) if changed != sent.text() => Some(changed),
                _ => None,
            };
        let arguments = changed.as_deref().map_or(sent, Json::new);
        if let Some((rules, entry)) = rules.zip(entry) {
            let set_names = Vec::from_iter(rules.set_names());
            let schema = entry.input_schema(target.upstream);
            if let Err(flaw) = schema.check(arguments, rules.arguments, &set_names) {
                record.rule = Some(built_in::SCHEMA.into());
                return Err(Refusal::InvalidArgument(match is_clients {
                    true => flaw,
                    false => format!(
                        "A check rewrote the arguments, and they no longer fit the tool. {flaw}"
                    ),
                }));
            }
        }
        if changed.is_some() {
            record.arguments = Some(recorded(arguments));
        }
        Ok(changed)
    }

    /// Puts the upstream's own state and the masked answers in place of what the client sent.
    fn params_of_retry(
        &mut self,
        context: &mut RequestContext,
        retry: &Retry<'_>,
        params: Json<'_>,
    ) -> Result<String, Refusal> {
        let plain = Retry {
            state: None,
            answers: None,
        };
        let state = match retry
            .state
            .map(|sealed| self.open(context, sealed))
            .transpose()?
        {
            Some(RequestState::Suspended(id)) => {
                self.resumes = Some(id);
                return Ok(plain.write(params));
            }
            Some(RequestState::Confirming { id, nonce }) => {
                self.confirmation = Some(Box::new(Answered::new(id, nonce, retry.answers)));
                return Ok(plain.write(params));
            }
            Some(RequestState::Upstreams(state)) => Some(state),
            None => None,
        };
        let (policy, target) = (&context.snapshot.policy, self.target());
        let may_ask =
            |name: &str| policy.lists(&self.caller, Target::ask(target.upstream, name), None);
        if !retry.answers_only(may_ask) {
            return Err(Refusal::Denied(
                "The request answers a question that this server may not ask.".into(),
            ));
        }
        let record = &mut context.audit.record;
        let answers = (retry.answers).map(|answers| {
            redaction::apply(
                policy,
                &self.caller,
                Direction::Arguments,
                target,
                answers.text(),
                record,
            )
        });
        let answers = answers.transpose()?;
        let retry = Retry {
            state: state
                .as_deref()
                .map(Json::new)
                .filter(|state| !state.is_null()),
            answers: answers.as_deref().map(Json::new),
        };
        Ok(retry.write(params))
    }

    /// All of a completion's params are masked, since they hold what has been typed so far.
    fn params_of_completion(&self, context: &mut RequestContext) -> Result<String, Refusal> {
        let (params, target) = (self.frame.params(), self.target());
        let reference = params.object("ref");
        reference.no_lookalikes(&["type", "name", "uri"])?;
        let other = if target.kind == Kind::Prompt {
            Kind::Resource
        } else {
            Kind::Prompt
        };
        let reference = reference
            .edit()
            .set_string(key_of(target.kind), target.name)
            .remove(key_of(other));
        let (policy, record) = (&context.snapshot.policy, &mut context.audit.record);
        let masked = redaction::apply(
            policy,
            &self.caller,
            Direction::Arguments,
            target,
            params.text(),
            record,
        )?;
        Ok(Json::new(&masked)
            .edit()
            .set("ref", reference.finish())
            .finish())
    }

    fn open(&self, context: &RequestContext, sealed: Json<'_>) -> Result<RequestState, Refusal> {
        let open = |binding: &[&str]| {
            RequestState::open(&context.gateway.keyring, binding, &sealed.as_str()?)
        };
        self.with_binding(context, open)
            .ok_or(Refusal::UnknownHandle("requestState"))
    }

    /// The binding has the client's own arguments, since what `set` makes of them may change with the time.
    fn with_binding<T>(&self, context: &RequestContext, then: impl FnOnce(&[&str]) -> T) -> T {
        let (target, arguments) = (
            self.target(),
            context.frame.params().object("arguments").canonical(),
        );
        then(&[
            &self.caller.id(),
            context.frame.method(),
            target.upstream,
            target.name,
            &arguments,
        ])
    }
}
