//! The `approval` of a tool entry or a flow.

use std::time::Duration;

use crate::condition::Expression;
use crate::decision::Verdict;
use crate::document::{self, Context};
use crate::who::Who;
use crate::yaml::{Located, Mistake};

const DEFAULT_TTL: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Approval {
    pub(crate) when: Option<Expression>,
    pub(crate) by: Located<Who>,
    ttl: Duration,
    wait: Duration,
}

impl Approval {
    pub(crate) fn compile(written: document::Approval, context: &Context) -> Result<Self, Mistake> {
        Ok(Self {
            when: written
                .when
                .map(|when| Expression::condition(&when, context))
                .transpose()?,
            by: written.by.unwrap_or_default(),
            ttl: written
                .ttl
                .map_or(Ok(DEFAULT_TTL), |ttl| context.positive(&ttl))?,
            wait: written.wait.map_or(Duration::ZERO, |wait| wait.0),
        })
    }

    pub(crate) fn hold(&self, verdict: Verdict) -> Verdict {
        verdict.needing_approval(&self.by, self.ttl, self.wait)
    }
}
