//! The controls on a request. The pipeline's stages say when each is asked.

mod approvals;
pub(crate) mod blocks;
mod buckets;
pub(crate) mod built_in;
mod checks;
mod confirmations;
mod consent;
mod flows;
mod idempotency;
mod limits;
pub(crate) mod redaction;
mod reservation;
mod sign_ins;
pub(crate) mod switches;
mod webhook;

pub(crate) use self::approvals::{Approvals, Status};
pub(crate) use self::blocks::{Block, Blocks};
pub(crate) use self::checks::{Checks, Input, Message};
pub(crate) use self::confirmations::{Confirmation, Confirmations};
pub(crate) use self::flows::Flows;
pub(crate) use self::limits::{Admission, Counted, Limits};
pub(crate) use self::reservation::{Claim, Grant, Needs, Reservations, Reserved};
pub(crate) use self::sign_ins::SignIns;
pub(crate) use self::switches::Switches;
