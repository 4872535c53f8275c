//! The flows that each caller would have started under the policy on trial.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use toolward_policy::Flow;

use crate::cli::recorded::Recorded;

/// The log doesn't say when a session ended. One that has read nothing for this long is taken to have.
const SESSION_FORGOTTEN: Duration = Duration::from_secs(30 * 24 * 3600);
/// For each caller and flow.
const MOST_SESSIONS: usize = 16;

pub(super) struct Marks<'p> {
    flows: &'p [Flow],
    by_caller: HashMap<(String, usize), Mark>,
    swept_at: usize,
}

#[derive(Default)]
struct Mark {
    timed: Option<Range<SystemTime>>,
    /// For a flow with no `for`: the digests of the latest sessions that read, and until when any may be open.
    sessions: Vec<String>,
    possibly_until: Option<SystemTime>,
}

impl<'p> Marks<'p> {
    pub(super) fn new(flows: &'p [Flow]) -> Self {
        Self {
            flows,
            by_caller: HashMap::new(),
            swept_at: 0,
        }
    }

    /// The flows that surely guard the request, and those that do if another of the caller's sessions was still open.
    pub(super) fn on(
        &self,
        recorded: &Recorded,
        now: SystemTime,
    ) -> (Vec<&'p Flow>, Vec<&'p Flow>) {
        let (mut surely, mut possibly) = (Vec::new(), Vec::new());
        for (position, flow) in self.flows.iter().enumerate() {
            if flow.guards(recorded.caller, recorded.target)
                && let Some(mark) = self.by_caller.get(&(recorded.caller.id(), position))
            {
                let is_own = |session: &String| Some(&**session) == recorded.entry.session_id;
                if mark.timed.as_ref().is_some_and(|span| span.contains(&now))
                    || mark.sessions.iter().any(is_own)
                {
                    surely.push(flow);
                } else if mark.possibly_until > Some(now) {
                    possibly.push(flow);
                }
            }
        }
        (surely, possibly)
    }

    pub(super) fn start(&mut self, recorded: &Recorded, now: SystemTime) {
        let flows = self.flows.iter().enumerate();
        for (position, flow) in flows.filter(|(_, flow)| flow.starts(recorded.target)) {
            let mark = self
                .by_caller
                .entry((recorded.caller.id(), position))
                .or_default();
            match (flow.lasts, recorded.entry.session_id) {
                (None, Some(session)) => {
                    mark.sessions.retain(|other| other != session);
                    mark.sessions.insert(0, session.to_owned());
                    mark.sessions.truncate(MOST_SESSIONS);
                    mark.possibly_until = Some(now + SESSION_FORGOTTEN);
                }
                (lasts, _) => mark.timed = Some(now..now + lasts.unwrap_or(Flow::WITHOUT_SESSION)),
            }
        }
        if self.by_caller.len() > 2 * self.swept_at + 1024 {
            let ends = |mark: &Mark| {
                mark.timed
                    .as_ref()
                    .map(|span| span.end)
                    .max(mark.possibly_until)
            };
            self.by_caller.retain(|_, mark| ends(mark) > Some(now));
            self.swept_at = self.by_caller.len();
        }
    }
}
