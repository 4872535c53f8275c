//! Asking the calling user to confirm a call: in a form of the client's, or else by a link to `/account`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;
use toolward_protocol::{Ask, Asking, Dialect, Fault, Frame, Json, Refusal, Unconfirmed, object};

use super::prepare::Prepared;
use crate::audit::Decision;
use crate::budget::{Account, Charge};
use crate::controls::{Confirmation, built_in};
use crate::request::{Outbound, RequestContext};
use crate::session::{RequestState, Session};

/// The key of the form in `inputRequests`, and of its answer.
const KEY: &str = "toolward/confirm";
/// As long as a `requestState` lasts.
const WAIT_FOR_USER: Duration = Duration::from_secs(10 * 60);

/// The answer that a repeated call carries.
#[derive(Clone)]
pub(super) struct Answered {
    /// Those of the [`Confirmation`] that was shown.
    id: String,
    nonce: String,
    choice: Choice,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Yes,
    No,
    /// The form was dismissed, or came back with nothing filled in, as from a client that never showed it.
    Unmade,
}

impl Answered {
    pub(super) fn new(id: String, nonce: String, answers: Option<Json<'_>>) -> Self {
        let choice = answers.and_then(|answers| answers.get(KEY));
        Self {
            id,
            nonce,
            choice: choice.map_or(Choice::Unmade, Choice::of),
        }
    }
}

impl Choice {
    fn of(answer: Json<'_>) -> Self {
        let confirm = answer.at(&["content", "confirm"]).map(Json::text);
        match (answer.string("action").as_deref(), confirm) {
            (Some("accept"), Some("true")) => Self::Yes,
            (Some("accept"), Some("false")) | (Some("decline"), _) => Self::No,
            _ => Self::Unmade,
        }
    }
}

/// A no stands whatever else has happened since the question, such as a change of the policy.
pub(super) fn refuse_if_declined(
    context: &mut RequestContext,
    call: &Prepared,
) -> Result<(), Refusal> {
    if call
        .confirmation()
        .is_none_or(|answered| answered.choice != Choice::No)
    {
        return Ok(());
    }
    context.audit.is_permitted = false;
    let confirmations = &context.gateway.confirmations;
    Err(confirmations.decline(call.target().upstream, &mut context.audit.record))
}

/// Returns once the confirmation is in the store. `earlier` is the id of one that this request has got already.
pub(super) async fn obtain(
    context: &mut RequestContext,
    call: &Prepared,
    asked: &Confirmation,
    earlier: Option<&str>,
) -> Result<(), Refusal> {
    let (gateway, answered) = (context.gateway.clone(), call.confirmation());
    let shown = earlier.or(answered.map(|answered| &*answered.id));
    // Asking again could go on for ever.
    if shown.is_some_and(|id| id != asked.id) {
        context.audit.record.rule = Some(built_in::SET.into());
        return Err(Refusal::Conflict(
            "The policy has changed the arguments since the user saw them, so the call was not run.".into(),
        ));
    }
    // This decision is also what is recorded if the client leaves while the user thinks.
    context.audit.record.decision = Decision::Confirm;
    let choice = match answered {
        Some(Answered {
            choice: Choice::Yes,
            nonce,
            ..
        }) => {
            if gateway.confirmations.give(asked, nonce).await? {
                return Ok(());
            }
            ask(context, call, asked).await?
        }
        Some(answered) => answered.choice,
        None => ask(context, call, asked).await?,
    };
    match choice {
        Choice::Yes => Ok(gateway
            .confirmations
            .give(asked, &asked.nonce)
            .await
            .map(drop)?),
        Choice::No => Err(gateway
            .confirmations
            .decline(&asked.upstream, &mut context.audit.record)),
        Choice::Unmade => {
            gateway.confirmations.keep_waiting(asked).await?;
            gateway.metrics.confirmation(&asked.upstream, "link");
            Err(Refusal::ConfirmationRequired(Unconfirmed::Link {
                url: format!(
                    "{}/account/confirm/{}",
                    gateway.accounts.public_url(),
                    asked.id
                ),
                needs_serve: gateway.accounts.needs_serve(),
            }))
        }
    }
}

/// Shows the form. A modern client gets it as the refusal, and answers by repeating the call.
async fn ask(
    context: &RequestContext,
    call: &Prepared,
    asked: &Confirmation,
) -> Result<Choice, Refusal> {
    let (form, dialect) = (form(asked), &context.client.dialect);
    if !dialect.can_answer(&form) {
        return Ok(Choice::Unmade);
    }
    let mut charge = Account::of(call.caller()).charge();
    if !charge.copy(form.params.len()).await {
        return Err(Refusal::NoRoom);
    }
    let count = || {
        context
            .gateway
            .metrics
            .confirmation(&asked.upstream, "form")
    };
    match (dialect.asking(), &context.session, &context.outlet) {
        (Asking::ByResult, ..) => {
            count();
            let (id, nonce) = (asked.id.clone(), asked.nonce.clone());
            let state = call.seal(context, &RequestState::Confirming { id, nonce });
            let question = context.success(&Dialect::input_required([&form], &state));
            Err(Refusal::ConfirmationRequired(Unconfirmed::Asked(
                question.charged(Some(charge)),
            )))
        }
        (Asking::ByRequest, Some(session), Some(outlet)) => {
            count();
            ask_by_request(context, session, outlet, &form, charge).await
        }
        (Asking::ByRequest, ..) => Ok(Choice::Unmade),
    }
}

async fn ask_by_request(
    context: &RequestContext,
    session: &Arc<Session>,
    outlet: &mpsc::Sender<Outbound>,
    form: &Ask,
    charge: Charge,
) -> Result<Choice, Refusal> {
    let (id, answer) = session.expect_answer(&context.gateway.cluster);
    let request = form.as_request(&id).charged(Some(charge));
    let mut open = OpenForm {
        session,
        outlet,
        id,
        is_answered: false,
    };
    if outlet.send(Outbound::Interim(request)).await.is_err() {
        return Ok(Choice::Unmade);
    }
    let waiting = timeout(WAIT_FOR_USER, answer);
    let Some(answer) = context.gateway.draining.run_until_cancelled(waiting).await else {
        let cause = "the gateway stopped while the user was asked to confirm";
        return Err(Refusal::unavailable(Fault::NotSent, cause));
    };
    open.is_answered = answer.is_ok();
    Ok(match answer {
        Ok(Ok(Ok(result))) => Choice::of(Json::new(&result)),
        _late_or_an_error => Choice::Unmade,
    })
}

/// Takes the form back if its request ends first, so that the user doesn't agree to a call that is gone.
struct OpenForm<'a> {
    session: &'a Session,
    outlet: &'a mpsc::Sender<Outbound>,
    id: String,
    is_answered: bool,
}

impl Drop for OpenForm<'_> {
    fn drop(&mut self) {
        self.session.stop_expecting(&self.id);
        if !self.is_answered {
            let params = object().set("requestId", &self.id).finish();
            let withdrawal = Frame::notification("notifications/cancelled", &params);
            let _gone = self.outlet.try_send(Outbound::Interim(withdrawal));
        }
    }
}

/// The field is required and has no default, so a client that fills in nothing confirms nothing.
fn form(asked: &Confirmation) -> Ask {
    let reasons = asked
        .messages
        .iter()
        .map(|message| format!("{message}\n\n"));
    // Indented, so that a client which renders Markdown shows them as they are.
    let lines = [asked.target()].into_iter().chain(asked.argument_lines());
    let message = format!(
        "{}Run this call? The server will get exactly these arguments.\n{}",
        String::from_iter(reasons),
        String::from_iter(lines.map(|line| format!("\n    {line}"))),
    );
    let schema = json!({
        "type": "object",
        "properties": { "confirm": { "type": "boolean", "title": "Run this call" } },
        "required": ["confirm"],
    });
    Ask {
        key: KEY.to_owned(),
        kind: "elicitation",
        method: "elicitation/create",
        params: json!({ "message": message, "requestedSchema": schema }).to_string(),
    }
}
