//! What the checks of the policy on trial would say to a recorded request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use toolward_policy::{Forecast, OnError, Outcome as Answer, Phase, Policy};

use crate::audit::CheckOutcome;
use crate::cli::recorded::Recorded;

/// No service is asked. A check counts with the answer that the record has under its name, also one that
/// it gave as a shadow. If the record has none, the outcome is unknown.
pub(super) fn with_checks(
    policy: &Policy,
    recorded: &Recorded,
    mut forecast: Forecast,
    asked: &mut BTreeMap<Arc<str>, u64>,
) -> Forecast {
    let is_refused = matches!(
        forecast.outcome,
        Answer::StepUp | Answer::Deny | Answer::Hidden
    );
    if policy.checks().is_empty() || is_refused {
        return forecast;
    }
    let [of_arguments, of_results] = [Phase::Arguments, Phase::Results]
        .map(|phase| policy.checks_on(phase, recorded.caller, recorded.target));
    for name in BTreeSet::from_iter(
        of_arguments
            .iter()
            .chain(&of_results)
            .map(|check| &check.name),
    ) {
        *asked.entry(name.clone()).or_default() += 1;
    }
    for check in of_arguments {
        let mut answers = recorded.entry.checks.iter().rev();
        let answer = answers.find(|it| it.name == check.name && it.phase == Phase::Arguments);
        let outcome = match answer.map(|answer| answer.outcome) {
            Some(CheckOutcome::Deny | CheckOutcome::Rewrite) if check.shadow => {
                forecast.shadow.push(check.name.clone());
                continue;
            }
            _ if check.shadow => continue,
            Some(CheckOutcome::Allow | CheckOutcome::Rewrite) => continue,
            Some(CheckOutcome::Error) if check.on_error == OnError::Allow => continue,
            Some(CheckOutcome::Deny | CheckOutcome::Error) => Answer::Deny,
            None => Answer::Unknown,
        };
        if forecast.outcome != Answer::Deny {
            (forecast.outcome, forecast.rule) = (outcome, Some(check.name.clone()));
        }
    }
    forecast
}
