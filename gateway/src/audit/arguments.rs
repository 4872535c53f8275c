//! A call's arguments as the log keeps them: capped, scrubbed and digested.

use std::borrow::Cow;

use serde_json::value::RawValue;
use toolward_policy::{Policy, Target};
use toolward_protocol::Json;

use super::cut::{cut, has_lost_members, without_doubtful_strings, without_long_members};
use crate::store::Keyring;

/// Arguments up to this many bytes are kept whole.
const WHOLE: usize = 8 * 1024;
/// Longer ones are fitted into this, which only short values can fill. It holds some 500 paths.
const ROOM: usize = 32 * 1024;
/// No more than this is ever scrubbed before it is cut.
const MOST_SCRUBBED: usize = 128 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Arguments {
    pub(super) json: Box<RawValue>,
    pub(super) digest: String,
    pub(super) masked: bool,
    /// How many bytes were sent, if some are left out.
    pub(super) capped_from: Option<usize>,
}

impl Arguments {
    /// `target` is `None` while the name in the request has not been resolved.
    pub(crate) fn new(
        json: Json<'_>,
        policy: &Policy,
        target: Option<Target<'_>>,
        keyring: &Keyring,
    ) -> Self {
        let sent = json.text();
        let mut masked = false;
        let (scrubbed, is_cut) = if sent.len() <= WHOLE {
            let scrubbed = policy.scrub_arguments(target, sent);
            masked = scrubbed != sent;
            (scrubbed, false)
        } else {
            let shorter = without_long_members(json);
            let (kept, is_cut) = scrub_and_cut(shorter.as_deref().unwrap_or(sent), |text| {
                let scrubbed = policy.scrub_arguments(target, text);
                masked |= scrubbed != text;
                scrubbed.into_owned()
            });
            (Cow::Owned(kept), is_cut || shorter.is_some())
        };
        // In JSON a bare line break is only ever white space; in the log it would end the record.
        let one_line = match memchr::memchr2(b'\n', b'\r', scrubbed.as_bytes()) {
            Some(_) => scrubbed.replace(['\n', '\r'], " "),
            None => scrubbed.to_string(),
        };
        Self {
            json: RawValue::from_string(one_line).unwrap_or_default(),
            digest: keyring.digest("audit arguments", &[sent]),
            masked,
            capped_from: is_cut.then_some(sent.len()),
        }
    }
}

/// Cutting first spares the scrubber what won't be kept. That is safe unless an object loses members,
/// since one may say that another is a secret, as in `{"value": "…", "name": "password"}`.
fn scrub_and_cut(sent: &str, scrub: impl FnOnce(&str) -> String) -> (String, bool) {
    let (kept, is_cut) = cut(sent, ROOM);
    if !has_lost_members(&kept) {
        (scrub(&kept), is_cut)
    } else if sent.len() <= MOST_SCRUBBED {
        cut(&scrub(sent), ROOM)
    } else {
        (cut(&scrub(&without_doubtful_strings(&kept)), ROOM).0, true)
    }
}
