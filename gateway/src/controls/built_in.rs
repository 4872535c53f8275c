//! What an audit record has as its `rule` when something other than an entry of the policy refused.

pub(crate) const APPROVER: &str = "toolward:approver";
/// The user said no to a confirmation.
pub(crate) const DECLINED: &str = "toolward:declined";
pub(crate) const SCHEMA: &str = "toolward:schema";
pub(crate) const MASKS: &str = "toolward:masks";
pub(crate) const SET: &str = "toolward:set";
pub(crate) const IDEMPOTENCY: &str = "toolward:idempotency";
/// One of the gateway's own caps, such as on waiting approvals, tasks or memory.
pub(crate) const BOUNDS: &str = "toolward:bounds";
