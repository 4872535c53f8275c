//! Careless replies that would otherwise cost a client more than the careless part.

use super::edit::object;
use super::frame::Frame;
use super::json::Json;
use super::scan::{self, Strictness};
use crate::ListKind;

/// The only member of what stands for a list's entry that can't be read. It names the entry and its flaw.
pub const UNREADABLE: &str = "toolward/unreadable";
/// A stand-in may be much longer than its entry.
const MOST_UNREADABLE: usize = 1000;
/// The envelope, its result and the list.
const LEVELS_ABOVE_ENTRY: usize = 3;
const INTERNAL_ERROR: i64 = -32603;

/// A page of a list with a stand-in for each entry that fails the scan, if any does. `page` is not
/// valid JSON, and the outcome has yet to be scanned.
pub(super) fn list(page: &str, strictness: Strictness) -> Option<String> {
    let result = Json::new(page).get("result")?;
    let (kind, entries) =
        (ListKind::ALL.into_iter()).find_map(|kind| Some((kind, result.get(kind.field())?)))?;
    let strictness = strictness.for_entries(LEVELS_ABOVE_ENTRY)?;
    let flawed = (entries.items())
        .filter_map(|entry| Some((entry, scan::check(entry.text(), strictness).err()?)));
    let (mut repaired, mut copied) = (String::new(), 0);
    for (entry, flaw) in flawed.take(MOST_UNREADABLE) {
        let name = entry.string(kind.key()).unwrap_or_default();
        let why = match flaw {
            scan::Flaw::Syntax(_) => "it is not valid JSON, as `NaN` and `Infinity` are not".into(),
            scan::Flaw::TooDeep(_) => "it is nested too deeply (bounds.depth)".into(),
            flaw => flaw.to_string(),
        };
        let start = entry
            .text()
            .as_ptr()
            .addr()
            .checked_sub(page.as_ptr().addr())?;
        repaired += page.get(copied..start)?;
        repaired +=
            &(object().set_string(UNREADABLE, &format!("`{name:.100}`, since {why}"))).finish();
        copied = start + entry.text().len();
    }
    (copied > 0).then_some(repaired + page.get(copied..)?)
}

impl Frame {
    /// Whether this reply has a stand-in for an entry, and so is not what was sent.
    pub fn has_unreadable_entry(&self) -> bool {
        let has_list = |result: Json<'_>| {
            ListKind::ALL
                .iter()
                .any(|kind| result.get(kind.field()).is_some())
        };
        self.result().is_some_and(has_list) && self.text().contains(UNREADABLE)
    }
}

/// An error with the integer `code` and the text `message` that JSON-RPC asks for, if it lacks
/// either. The official clients throw at such an error, or never take it for a reply.
pub(super) fn error(error: Json<'_>) -> Option<String> {
    let code = error.get("code").filter(|code| !code.is_null());
    let message = error.get("message").filter(|message| !message.is_null());
    let is_integer = |code: Json<'_>| code.text().parse::<i64>().is_ok();
    if code.is_some_and(is_integer) && message.is_some_and(Json::is_string) {
        return None;
    }
    // Needless escapes would keep a secret in a structured value from being found.
    let words = |value: Json<'_>| {
        value
            .as_str()
            .map_or_else(|| value.canonical(), String::from)
    };
    let (base, message) = match error.is_object() {
        true => (error, message.map(words)),
        false => (Json::EMPTY, Some(error.as_str()?.into())),
    };
    let code = code.map(words);
    let number = (code.as_ref()).and_then(|code| code.trim_end_matches(".0").parse::<i64>().ok());
    let said = Vec::from_iter(code.filter(|_| number.is_none()).into_iter().chain(message));
    let error = (base.edit()).set("code", number.unwrap_or(INTERNAL_ERROR).to_string());
    Some(error.set_string("message", &said.join(": ")).finish())
}
