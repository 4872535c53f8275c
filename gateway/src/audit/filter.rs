//! Which records somebody asks for, on the command line, through the admin API or on their account page.

use std::io;

use toolward_policy::{Caller, Target};

use super::{Decision, Gaps, Needle, StoredRecord, Window};

/// Records of somebody looking. They would otherwise push out what that person looks for.
pub(super) const READINGS: [&str; 2] = ["admin_read", "approvals_listed"];

/// Whether clients know a tool or a prompt by a name.
pub(crate) type IsNamed = Box<dyn Fn(Target<'_>, &str) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Filter {
    pub(crate) window: Window,
    /// The caller, or the holder of the key that an event is about.
    pub(crate) subject: Option<String>,
    pub(crate) issuer: Option<String>,
    /// `NAME`, `UPSTREAM/NAME`, or the name that clients see.
    pub(crate) tool: Option<String>,
    /// Finds `tool` in the records that don't have it as `calledAs`.
    pub(crate) is_named: Option<IsNamed>,
    pub(crate) argument: Option<Needle>,
    pub(crate) decision: Option<Decision>,
    /// `*` is any.
    pub(crate) event: Option<String>,
    pub(crate) request_id: Option<String>,
    pub(crate) without_readings: bool,
    /// Only requests to call a tool, get a prompt or read a resource.
    pub(crate) only_calls: bool,
}

impl Filter {
    pub(crate) fn calls_of(caller: &Caller) -> Self {
        Self {
            subject: Some(caller.subject.clone()),
            issuer: Some(caller.issuer.clone()),
            only_calls: true,
            ..Self::default()
        }
    }

    /// The record on `line`, unless it is ruled out by something that a request's own record shares
    /// with its `ahead` record. [`Self::accepts`] comes after the two are paired.
    ///
    /// Damage is only counted, but a newer format must not look like an empty log.
    pub(crate) fn candidate<'a>(
        &self,
        line: &'a [u8],
        gaps: &mut Gaps,
    ) -> io::Result<Option<StoredRecord<'a>>> {
        // Captured stdout also has what `serve` prints as it starts.
        if !line.starts_with(b"{")
            || self.rules_out(line)
            || (self.argument.as_ref()).is_some_and(|needle| needle.rules_out(line))
        {
            return Ok(None);
        }
        match StoredRecord::parse(line) {
            Ok(entry) => Ok(Some(entry).filter(|entry| self.wants(entry))),
            Err(error) if error.kind() == io::ErrorKind::Other => Err(error),
            Err(_) => {
                gaps.damaged += 1;
                Ok(None)
            }
        }
    }

    pub(crate) fn accepts(&self, entry: &StoredRecord, gaps: &mut Gaps) -> bool {
        self.window.contains(entry.timestamp)
            && (self.decision.is_none() || self.decision == entry.decision)
            && (self.argument.as_ref()).is_none_or(|needle| needle.is_in(entry, gaps))
    }

    /// Whether none of `lines` can match. Far cheaper than parsing, so that one request or one caller
    /// can be found in a large log.
    pub(super) fn rules_out(&self, lines: &[u8]) -> bool {
        let mut wanted = [&self.request_id, &self.subject].into_iter().flatten();
        wanted.any(|text| is_absent(text, lines))
    }

    fn wants(&self, entry: &StoredRecord) -> bool {
        let is = |wanted: &Option<String>, found: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == found
        };
        let is_event = match self.event.as_deref() {
            None => !(self.without_readings && READINGS.contains(&entry.event.unwrap_or(""))),
            Some("*") => entry.event.is_some(),
            named => named == entry.event,
        };
        let caller = (entry.caller.as_ref()).map(|caller| (&*caller.subject, &*caller.issuer));
        let holder = (entry.key.as_ref()).map(|key| (&*key.subject, Caller::KEY_ISSUER));
        let (subject, issuer) = caller.or(holder).unzip();
        is_event
            && (!self.only_calls || entry.is_call())
            && is(&self.subject, subject)
            && is(&self.issuer, issuer)
            && is(&self.request_id, entry.request_id)
            && (self.tool.as_ref()).is_none_or(|tool| self.is_about(entry, tool))
    }

    fn is_about(&self, entry: &StoredRecord, tool: &str) -> bool {
        let is_meant = |target: Target| {
            tool.split_once('/') == Some((target.upstream, target.name))
                || (self.is_named.as_ref()).is_some_and(|is_named| is_named(target, tool))
        };
        entry.named().is_some_and(|(_, name)| name == tool)
            || entry.called_as.as_deref() == Some(tool)
            || entry.target().is_some_and(is_meant)
    }
}

/// Whether no string in `lines` can be `text`. A text that JSON may escape can't be ruled out so.
fn is_absent(text: &str, lines: &[u8]) -> bool {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    text.bytes().all(is_plain) && memchr::memmem::find(lines, text.as_bytes()).is_none()
}
