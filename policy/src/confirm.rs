//! The `confirm` of a tool entry or a flow.

use std::sync::Arc;

use crate::condition::Expression;
use crate::document::{self, Context};
use crate::policy::Policy;
use crate::yaml::{Mistake, SwitchOr};

pub(crate) struct Confirm {
    pub(crate) when: Option<Expression>,
    pub(crate) message: Option<Arc<str>>,
}

impl Confirm {
    pub(crate) fn compile(
        written: Option<SwitchOr<document::Confirm>>,
        context: &Context,
    ) -> Result<Option<Self>, Mistake> {
        let Some(written) = written.and_then(SwitchOr::into_section) else {
            return Ok(None);
        };
        let when = written
            .when
            .map(|when| Expression::condition(&when, context));
        Ok(Some(Self {
            when: when.transpose()?,
            message: written.message.map(Into::into),
        }))
    }
}

impl Policy {
    /// Whether any call may need its user's confirmation.
    pub fn asks_confirmation(&self) -> bool {
        self.tools.all.iter().any(|entry| entry.confirm.is_some())
            || self.flows().iter().any(|flow| flow.confirm.is_some())
    }
}
