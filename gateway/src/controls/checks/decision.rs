//! What a service answers: `{"result": {allow, message?, arguments?, result?}}`.

use toolward_protocol::{Json, Strictness};

use super::input::{Input, Message};

const LONGEST_MESSAGE: usize = 2048;

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Allow,
    Deny(Option<String>),
    /// A JSON object that differs from the one that was sent.
    Rewrite(String),
}

/// Why there is no decision. The cause is for the operator, and never quotes the answer, which may hold
/// what was checked.
pub(super) struct Failure {
    pub(super) cause: String,
    /// The service has decided, and perhaps taken something out. A caller can bring that about, as with text
    /// that grows when it is escaped, so `on_error` doesn't let the message pass.
    pub(super) is_unreadable: bool,
}

impl Failure {
    pub(super) fn no_decision(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_unreadable: false,
        }
    }

    pub(super) fn unreadable(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_unreadable: true,
        }
    }
}

impl Decision {
    pub(super) fn read(
        answer: &[u8],
        input: &Input,
        strictness: Strictness,
    ) -> Result<Self, Failure> {
        let answer = Json::parse(answer, strictness).map_err(|_| Failure {
            cause: "its answer is not JSON, has a key twice, or is nested deeper than bounds.depth"
                .into(),
            is_unreadable: memchr::memmem::find(answer, br#""allow""#).is_some(),
        })?;
        let decision = answer.get("result").ok_or_else(|| {
            Failure::no_decision(
                "its answer has no `result`, which OPA gives for a rule that is undefined",
            )
        })?;
        match decision.get("allow").map(Json::text) {
            Some("true") => {}
            Some("false") => {
                let message = decision
                    .string("message")
                    .filter(|it| !it.trim().is_empty());
                let cut = |text: &str| text[..text.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
                return Ok(Self::Deny(message.as_deref().map(cut)));
            }
            _ => {
                return Err(Failure::no_decision(
                    "its `result` is not an object whose `allow` is true or false",
                ));
            }
        }
        // A rewrite that went unnoticed would let through what the service meant to take out.
        let member = input.message.member();
        (decision.no_lookalikes(&[member]))
            .map_err(|_| Failure::unreadable("its rewrite has a key in the wrong letter case"))?;
        let Some(rewrite) = decision.get(member).filter(|rewrite| !rewrite.is_null()) else {
            return Ok(Self::Allow);
        };
        let is_error = || {
            (rewrite.get("code")).is_some_and(|code| code.text().parse::<i64>().is_ok())
                && rewrite.get("message").is_some_and(Json::is_string)
        };
        if !rewrite.is_object() {
            Err(Failure::unreadable("its rewrite is not an object"))
        } else if rewrite.canonical() == Json::new(input.json).canonical() {
            Ok(Self::Allow)
        } else if input.message == Message::Error && !is_error() {
            Err(Failure::unreadable(
                "its rewrite of an error lacks a `code` or a `message`",
            ))
        } else {
            Ok(Self::Rewrite(rewrite.text().to_owned()))
        }
    }
}
