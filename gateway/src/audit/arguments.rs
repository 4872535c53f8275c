//! A call's arguments as the log keeps them: capped, scrubbed and digested.

use serde_json::value::RawValue;
use toolward_policy::{Policy, Target};
use toolward_protocol::Json;

use super::cut::cut;
use crate::store::Keyring;

/// Arguments up to this many bytes are kept whole. It holds some 500 paths.
const ROOM: usize = 32 * 1024;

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
        let short = (sent.len() > ROOM).then(|| cut(sent, ROOM));
        let (kept, is_cut) =
            (short.as_ref()).map_or((sent, false), |(kept, is_cut)| (kept, *is_cut));
        let scrubbed = policy.scrub_arguments(target, kept);
        // In JSON a bare line break is only ever white space; in the log it would end the record.
        let one_line = match memchr::memchr2(b'\n', b'\r', scrubbed.as_bytes()) {
            Some(_) => scrubbed.replace(['\n', '\r'], " "),
            None => scrubbed.to_string(),
        };
        Self {
            json: RawValue::from_string(one_line).unwrap_or_default(),
            digest: keyring.digest("audit arguments", &[sent]),
            masked: scrubbed != kept,
            capped_from: is_cut.then_some(sent.len()),
        }
    }
}
