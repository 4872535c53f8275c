//! The third stage: the policy's decision on the prepared request, tightened by the caller's flows.

use toolward_policy::{Arguments, Decision, Flow, Idempotency, Kind, Outgoing, Policy, Verdict};
use toolward_protocol::{Frame, Refusal, quote};

use super::prepare::Prepared;
use super::resolve::{Purpose, not_allowed};
use crate::controls::{Grant, built_in};
use crate::request::RequestContext;

/// A request that the policy lets through, now or once a person agrees. Its permit owns the frame
/// that was judged.
pub(super) struct Authorized {
    call: Prepared,
    grant: Grant,
    idempotency: Option<Idempotency>,
}

impl Authorized {
    pub(super) async fn new(context: &mut RequestContext, call: Prepared) -> Result<Self, Refusal> {
        let (policy, purpose) = (&context.snapshot.policy, call.purpose());
        let marks = (context
            .gateway
            .flows
            .marks(policy, call.caller(), call.target()))
        .await?;
        let authorization = match purpose {
            Purpose::Call | Purpose::Subscription => policy.authorize(&call.outgoing(), &marks),
            Purpose::Completion => policy.authorize_completion(&call.outgoing(), &marks),
        };
        let Decision {
            verdict,
            rule,
            shadow,
        } = authorization.decision;
        (context.audit.record.rule, context.audit.record.shadow) = (rule, shadow);
        if purpose == Purpose::Call
            && verdict.lets_through()
            && let Some(name) = decisive_stray(policy, &call, &marks, &verdict)
        {
            context.audit.record.rule = Some(built_in::SCHEMA.into());
            return Err(Refusal::InvalidArgument(format!(
                "The tool has no argument `{name:.100}`. Leave out what the tool's schema doesn't name."
            )));
        }
        let denied = |message: &str| Err(Refusal::Denied(message.into()));
        let grant = match (verdict, purpose) {
            (Verdict::Allow(permit), _) => Grant::Now(permit),
            (Verdict::Hidden, _) => return Err(not_allowed(context)),
            (Verdict::NeedsScopes(scopes), _) => return Err(Refusal::InsufficientScope(scopes)),
            // Only a call can wait for a person.
            (Verdict::Pending(pending), Purpose::Call) => Grant::OnceAgreed(pending),
            (_, Purpose::Completion) => {
                return denied(
                    "This can't be completed so soon after reading content from outside.",
                );
            }
            (Verdict::Pending(_), Purpose::Subscription) => {
                return denied("This resource can't be subscribed to at the moment.");
            }
            (Verdict::Refuse { message }, _) => {
                return denied(
                    message
                        .as_deref()
                        .unwrap_or("The policy does not allow this call."),
                );
            }
        };
        let audit = &mut context.audit;
        audit.allowed_by.clone_from(&audit.record.rule);
        let keyless = |_: &_| audit.record.rule = Some(built_in::IDEMPOTENCY.into());
        let idempotency = authorization.idempotency.inspect_err(keyless)?;
        audit.is_permitted = matches!(grant, Grant::Now(_));
        Ok(Self {
            call,
            grant,
            idempotency,
        })
    }

    pub(super) fn call(&self) -> &Prepared {
        &self.call
    }

    pub(super) fn into_parts(self) -> (Prepared, Grant, Option<Idempotency>) {
        (self.call, self.grant, self.idempotency)
    }
}

/// An argument that the tool doesn't declare, if the policy would be stricter without those. A tool that takes
/// `paths` ignores a `path`, so a harmless `path` must not satisfy a condition.
fn decisive_stray(
    policy: &Policy,
    call: &Prepared,
    marks: &[&Flow],
    verdict: &Verdict<Frame>,
) -> Option<String> {
    let (target, outgoing) = (call.target(), call.outgoing());
    let entry = (call.found().entry.as_ref()).filter(|_| target.kind == Kind::Tool)?;
    let (schema, arguments) = (
        entry.input_schema(target.upstream),
        outgoing.frame.arguments(),
    );
    arguments
        .members()
        .find(|(name, _)| schema.leaves_out(name))?;

    let rules = policy
        .tool_rules(target)
        .filter(|rules| rules.arguments != Arguments::Unchecked)?;
    let is_stray =
        |name: &str| schema.leaves_out(name) && !rules.set_names().any(|set| set == name);
    let (first, _) = arguments.members().find(|(name, _)| is_stray(name))?;
    let declared = arguments.members().filter(|(name, _)| !is_stray(name));
    let declared =
        Vec::from_iter(declared.map(|(name, value)| format!("{}:{}", quote(&name), value.text())));
    let params = format!(r#"{{"arguments":{{{}}}}}"#, declared.join(","));
    let frame = &Frame::request("0", outgoing.frame.method(), &params);
    let without = policy
        .authorize(&Outgoing { frame, ..outgoing }, marks)
        .decision
        .verdict;
    (!verdict.is_as_strict_as(&without)).then(|| first.into_owned())
}
