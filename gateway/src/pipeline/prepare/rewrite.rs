//! What a check's service is shown of a prepared request, and the request as its rewrite leaves it.

use std::borrow::Cow;
use std::sync::Arc;

use toolward_protocol::{Json, Refusal, Retry};

use super::Prepared;
use crate::budget::{Account, Charge};
use crate::controls::{built_in, redaction};
use crate::pipeline::resolve::Purpose;
use crate::request::RequestContext;

/// A service's rewrite of the arguments, which stands in for what the client sent.
pub(super) struct Rewrite {
    arguments: String,
    _charge: Charge,
}

/// The members of a completion's params that hold what has been typed.
const TYPED: [&str; 2] = ["argument", "context"];

impl Prepared {
    /// The answers that the request carries to its upstream.
    pub(in crate::pipeline) fn answers(&self) -> Option<Json<'_>> {
        Retry::of(self.frame.params()).answers
    }

    /// What a service is shown as the arguments.
    pub(in crate::pipeline) fn checked_arguments(&self) -> Cow<'_, str> {
        match self.purpose {
            Purpose::Completion => with_typed(Json::EMPTY, self.frame.params()).into(),
            Purpose::Call | Purpose::Subscription => self.arguments_text().into(),
        }
    }

    /// The request prepared anew, with a service's rewrite of [`Self::checked_arguments`].
    pub(in crate::pipeline) async fn rewritten(
        &self,
        context: &mut RequestContext,
        rewrite: Json<'_>,
    ) -> Result<Self, Refusal> {
        let mut charge = Account::of(&self.caller).charge();
        if !charge.request(rewrite.text().len()).await {
            context.audit.record.rule = Some(built_in::BOUNDS.into());
            return Err(Refusal::NoRoom);
        }
        let arguments = self.without_set(context, rewrite);
        let params = match self.purpose {
            Purpose::Completion => with_typed(self.frame.params(), rewrite),
            _ => self
                .frame
                .params()
                .edit()
                .set("arguments", &arguments)
                .finish(),
        };
        let mut call = Self {
            frame: self.frame.with_params(&params),
            rewrite: Some(Arc::new(Rewrite {
                arguments,
                _charge: charge,
            })),
            ..self.clone()
        };
        let found_before = std::mem::take(&mut context.audit.record.redactions);
        let params = match call.purpose {
            Purpose::Completion => call.params_of_completion(context).map(Some),
            _ => call.arguments(context).map(|arguments| {
                arguments.map(|arguments| {
                    call.frame
                        .params()
                        .edit()
                        .set("arguments", arguments)
                        .finish()
                })
            }),
        };
        redaction::note_at_least(found_before, &mut context.audit.record);
        if let Some(params) = params? {
            call.frame = call.frame.with_params(&params);
        }
        self.refuse_undone_rewrite(context, rewrite, &call)?;
        Ok(call)
    }

    /// Where the service has changed a value that `set` makes from the caller's arguments, `set` has to agree.
    /// Otherwise it would put back what the service took out, or wrap the value a second time.
    fn refuse_undone_rewrite(
        &self,
        context: &mut RequestContext,
        rewrite: Json<'_>,
        after: &Self,
    ) -> Result<(), Refusal> {
        let rules = context.snapshot.policy.tool_rules(self.target());
        let is_undone = |name: &&str| {
            let value = |arguments: Json<'_>| arguments.get(name).map(Json::canonical);
            let wanted = value(rewrite);
            wanted.is_some()
                && [self, after]
                    .iter()
                    .all(|call| value(call.frame.arguments()) != wanted)
        };
        let Some(name) = rules
            .iter()
            .flat_map(|rules| rules.derived_names())
            .find(is_undone)
        else {
            return Ok(());
        };
        context.audit.record.rule = Some(built_in::SET.into());
        Err(Refusal::Denied(format!(
            "A check rewrote the argument `{name}`, which the policy sets to something else."
        )))
    }

    /// `set` runs again on a rewrite, and may read the argument that it sets. So where the service has left a
    /// value as `set` made it, this puts back what `set` made it from.
    fn without_set(&self, context: &RequestContext, rewrite: Json<'_>) -> String {
        let before = match &self.rewrite {
            Some(earlier) => Json::new(&earlier.arguments),
            None => context.frame.arguments(),
        };
        let rules = context.snapshot.policy.tool_rules(self.target());
        let value = |arguments: Json<'_>, name| arguments.get(name).map(Json::canonical);
        (rules.iter().flat_map(|rules| rules.set_names()))
            .filter(|name| value(rewrite, *name) == value(self.frame.arguments(), *name))
            .fold(rewrite.edit(), |edit, name| {
                edit.put(name, before.get(name).map(Json::text))
            })
            .finish()
    }

    /// With `answers`, which are masked and checked, in place of [`Self::answers`].
    pub(in crate::pipeline) fn with_answers(&self, answers: &str) -> Self {
        let params = self.frame.params();
        let retry = Retry {
            answers: Some(Json::new(answers)),
            ..Retry::of(params)
        };
        Self {
            frame: self.frame.with_params(&retry.write(params)),
            ..self.clone()
        }
    }
}

/// `params` with the [`TYPED`] members of `source`.
fn with_typed(params: Json<'_>, source: Json<'_>) -> String {
    (TYPED.into_iter())
        .fold(params.edit(), |edit, key| {
            edit.put(key, source.get(key).map(Json::text))
        })
        .finish()
}
