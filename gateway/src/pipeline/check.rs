//! The fourth stage: the services of the policy's `checks` are asked about an authorized request.
//!
//! A service hears only of what the rules let through. What it rewrites is prepared and authorized
//! again, and goes back to the other checks.

use toolward_policy::{Check, Kind, Phase};
use toolward_protocol::{Fault, Json, Refusal, object};

use super::answer::PreparedAnswer;
use super::authorize::Authorized;
use super::prepare::Prepared;
use super::resolve::Purpose;
use crate::controls::{Input, Message};
use crate::request::RequestContext;

/// Each answer in a repeated call costs a question to each service.
const MOST_ANSWERS: usize = 64;
/// For each check. Services that still rewrite after that are undoing each other's work.
const MOST_REWRITES: usize = 2;

/// A request that every check has let through in this very form.
pub(super) struct Checked(Authorized);

impl Checked {
    pub(super) async fn new(
        context: &mut RequestContext,
        authorized: Authorized,
    ) -> Result<Self, Refusal> {
        match context.snapshot.policy.checks().is_empty() {
            true => Ok(Self(authorized)),
            false => Box::pin(ask(context, authorized)).await.map(Self),
        }
    }

    pub(super) fn into_authorized(self) -> Authorized {
        self.0
    }
}

async fn ask(context: &mut RequestContext, authorized: Authorized) -> Result<Authorized, Refusal> {
    let (snapshot, call) = (context.snapshot.clone(), authorized.call());
    let checks = (snapshot.policy).checks_on(Phase::Arguments, call.caller(), call.target());
    if checks.is_empty() {
        return Ok(authorized);
    }
    let asked = async {
        let authorized = check_answers(context, authorized).await?;
        check_arguments(context, &checks, authorized).await
    };
    let outcome = asked.await;
    // A service that fails has refused the request, which is not the failure of an allowed one.
    context.audit.is_permitted &= outcome.is_ok();
    outcome
}

async fn check_arguments(
    context: &mut RequestContext,
    checks: &[&Check],
    mut authorized: Authorized,
) -> Result<Authorized, Refusal> {
    let (snapshot, mut rewrites) = (context.snapshot.clone(), 0);
    let mut has_passed = vec![false; checks.len()];
    while let Some(next) = has_passed.iter().position(|has_passed| !has_passed) {
        let (check, call) = (checks[next], authorized.call());
        let takes_arguments =
            call.purpose() == Purpose::Completion || call.target().kind != Kind::Resource;
        let json = call.checked_arguments();
        let input = Input {
            message: match call.purpose() {
                Purpose::Call => Message::Call,
                Purpose::Completion => Message::Completion,
                Purpose::Subscription => Message::Subscription,
            },
            caller: call.caller(),
            target: call.target(),
            // Arguments sent with a read mean nothing to the upstream, so they must not sway a service.
            json: if takes_arguments { &json } else { "{}" },
            call_arguments: None,
        };
        let rewrite = snapshot
            .checks
            .ask(check, input, &mut context.audit.record)
            .await?;
        if let Some(rewrite) = rewrite.filter(|_| takes_arguments) {
            rewrites += 1;
            if rewrites > MOST_REWRITES * checks.len() {
                context.audit.record.rule = Some(check.name.clone());
                let cause = "the checks keep rewriting each other's arguments";
                return Err(Refusal::unavailable(Fault::Unchecked, cause));
            }
            let rewritten = call.rewritten(context, Json::new(&rewrite)).await?;
            authorized = authorize_again(context, rewritten).await?;
            for (has_passed, check) in has_passed.iter_mut().zip(checks) {
                *has_passed &= check.shadow;
            }
        }
        has_passed[next] = true;
    }
    Ok(authorized)
}

/// The answers that a repeated call carries to its upstream.
async fn check_answers(
    context: &mut RequestContext,
    authorized: Authorized,
) -> Result<Authorized, Refusal> {
    let call = authorized.call();
    let Some(answers) = call.answers() else {
        return Ok(authorized);
    };
    let given = Vec::from_iter(answers.members().take(MOST_ANSWERS + 1));
    if !answers.is_object() || given.len() > MOST_ANSWERS {
        let message =
            format!("`inputResponses` must be an object with at most {MOST_ANSWERS} answers.");
        return Err(Refusal::InvalidArgument(message));
    }
    let mut edit = object();
    for (key, answer) in &given {
        let (snapshot, record) = (&context.snapshot, &mut context.audit.record);
        let checked = PreparedAnswer::check(
            snapshot,
            call.caller(),
            call.target(),
            answer.text(),
            record,
        );
        edit = edit.set(key, checked.await?);
    }
    authorize_again(context, call.with_answers(&edit.finish())).await
}

/// Keeps what the shadow checks have said, which a decision would replace.
async fn authorize_again(
    context: &mut RequestContext,
    call: Prepared,
) -> Result<Authorized, Refusal> {
    let mut shadow = std::mem::take(&mut context.audit.record.shadow);
    let authorized = Authorized::new(context, call).await;
    let record = &mut context.audit.record;
    shadow.retain(|name| record.checks.iter().any(|check| check.name == *name));
    record.shadow.extend(shadow);
    authorized
}
