//! What is known about a request when an expression is evaluated.

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::SystemTime;

use toolward_protocol::tokens::{self, Token, Tokens};

use super::EvaluationError;
use super::number::Number;
use super::value::Value;
use crate::caller::Caller;
use crate::claims::Claims;
use crate::names::{Kind, Name};
use crate::redact::MASK_START;

const MAX_VALUES: usize = 250_000;
const MAX_DEPTH: usize = 128;

/// How much is known of a call's arguments.
#[derive(Clone, Copy, Debug)]
pub enum Evidence<'a> {
    /// The JSON object as it was sent.
    Exact(&'a str),
    /// The object from an audit record, where any masked value is unknown.
    Redacted(&'a str),
    Missing,
}

impl<'a> Evidence<'a> {
    pub(crate) fn of(arguments: &'a str, has_unknowns: bool) -> Self {
        if has_unknowns {
            Self::Redacted(arguments)
        } else {
            Self::Exact(arguments)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) caller: &'a Caller,
    upstream: &'a str,
    name: &'a str,
    arguments: Evidence<'a>,
    parsed: Option<&'a Parsed<'a>>,
    definition: Option<&'a str>,
    now: Option<SystemTime>,
}

/// The arguments, read once for several expressions.
pub(crate) struct Parsed<'a>(Result<Value<'a>, EvaluationError>);

/// What an expression can read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fact {
    Subject,
    Issuer,
    Tenant,
    Client,
    Groups,
    Scopes,
    Claims,
    Upstream,
    Name,
    Annotations,
    ReadOnly,
    Destructive,
    Arguments,
    Seconds,
}

impl<'a> Facts<'a> {
    /// The facts known when a list is made: the caller and the target, but no call.
    pub(crate) fn new(
        caller: &'a Caller,
        upstream: &'a str,
        name: &'a str,
        definition: Option<&'a str>,
    ) -> Self {
        Self {
            caller,
            upstream,
            name,
            arguments: Evidence::Missing,
            parsed: None,
            definition,
            now: None,
        }
    }

    pub(crate) fn of_call(&self, arguments: Evidence<'a>, now: Option<SystemTime>) -> Self {
        Self {
            arguments,
            parsed: None,
            now,
            ..*self
        }
    }

    pub(crate) fn with_arguments(&self, arguments: Evidence<'a>) -> Self {
        self.of_call(arguments, self.now)
    }

    pub(crate) fn before_the_call(&self) -> Self {
        self.of_call(Evidence::Missing, None)
    }

    pub(crate) fn as_caller(&self, caller: &'a Caller) -> Self {
        Self { caller, ..*self }
    }

    /// A resource takes no arguments. Arguments sent with `resources/read` mean nothing to the
    /// upstream, so they must not satisfy a condition.
    pub(crate) fn named(&self, name: &'a Name) -> Self {
        let call = match name.kind {
            Kind::Resource => self.of_call(Evidence::Exact("{}"), self.now),
            _ => *self,
        };
        Self {
            name: &name.exact,
            ..call
        }
    }

    pub(super) fn lacks_arguments(&self) -> bool {
        matches!(self.arguments, Evidence::Missing)
    }

    pub(crate) fn parse_arguments(&self) -> Parsed<'a> {
        Parsed(self.get(Fact::Arguments))
    }

    pub(crate) fn reusing(&self, parsed: Option<&'a Parsed<'a>>) -> Self {
        Self { parsed, ..*self }
    }

    /// A caller with every field, for finding type errors at load.
    pub(super) fn sample() -> Facts<'static> {
        static CALLER: LazyLock<Caller> = LazyLock::new(|| Caller {
            tenant: Some(String::new()),
            client: Some(String::new()),
            groups: vec![String::new()],
            scopes: vec![String::new()],
            claims: Claims::Unknown,
            ..Caller::default()
        });
        Facts::new(&CALLER, "", "", None).of_call(Evidence::Missing, Some(SystemTime::UNIX_EPOCH))
    }

    pub(super) fn get(&self, fact: Fact) -> Result<Value<'a>, EvaluationError> {
        let optional = |text: &'a Option<String>| text.as_ref().map_or(Value::Absent, Value::text);
        let list = |texts: &'a [String]| Value::List(texts.iter().map(Value::text).collect());
        Ok(match fact {
            Fact::Subject => Value::text(&self.caller.subject),
            Fact::Issuer => Value::text(&self.caller.issuer),
            Fact::Tenant => optional(&self.caller.tenant),
            Fact::Client => optional(&self.caller.client),
            Fact::Groups => list(&self.caller.groups),
            Fact::Scopes => list(&self.caller.scopes),
            Fact::Claims => match &self.caller.claims {
                Claims::Empty => parse("", false)?,
                Claims::Json(object) => parse(object, false)?,
                Claims::Unknown => return Err(EvaluationError::Unknown("the token's claims")),
                Claims::Unavailable => {
                    return Err(EvaluationError::Failed(
                        "the caller's claims are too large, or were not kept at sign-in".into(),
                    ));
                }
            },
            Fact::Upstream => Value::text(self.upstream),
            Fact::Name if self.name.is_empty() => return Err(EvaluationError::Unknown("the name")),
            Fact::Name => Value::text(self.name),
            Fact::Annotations => parse(self.annotations()?, false)?,
            Fact::ReadOnly => Value::Bool(self.hints("readOnlyHint", "true")?),
            // The specification's `destructiveHint` is "meaningful only when `readOnlyHint == false`".
            Fact::Destructive => Value::Bool(
                !self.hints("readOnlyHint", "true")? && !self.hints("destructiveHint", "false")?,
            ),
            Fact::Arguments if let Some(Parsed(arguments)) = self.parsed => arguments.clone()?,
            Fact::Arguments => match self.arguments {
                Evidence::Exact(text) => parse(text, false)?,
                Evidence::Redacted(text) => parse(text, true)?,
                Evidence::Missing => return Err(EvaluationError::Unknown("the arguments")),
            },
            Fact::Seconds => {
                let now = self.now.ok_or(EvaluationError::Unknown("the time"))?;
                let since = now
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .unwrap_or_default();
                Value::Number(Number::Int(since.as_secs().try_into().unwrap_or(i64::MAX)))
            }
        })
    }

    fn annotations(&self) -> Result<&'a str, EvaluationError> {
        let definition = self
            .definition
            .ok_or(EvaluationError::Unknown("the tool's annotations"))?;
        let found =
            tokens::members(definition).find(|(key, _)| tokens::unescape(key) == "annotations");
        Ok(found.map_or("", |(_, annotations)| annotations))
    }

    /// Whether the tool plainly gives a hint its `safer` value. A missing hint has the other one.
    fn hints(&self, name: &str, safer: &str) -> Result<bool, EvaluationError> {
        let annotations = self.annotations()?;
        if !annotations.starts_with('{') {
            return Ok(false);
        }
        let mut alike = tokens::members(annotations)
            .map(|(key, value)| (tokens::unescape(key), value))
            .filter(|(key, _)| toolward_protocol::same_but_for_case(key, name));
        let is_safer = |(key, value)| key == name && value == safer;
        Ok(alike.next().is_some_and(is_safer) && alike.next().is_none())
    }
}

/// Parses the arguments object. Absent arguments are an empty object.
fn parse(text: &str, redacted: bool) -> Result<Value<'_>, EvaluationError> {
    let mut reader = Reader {
        tokens: Tokens::new(text),
        redacted,
        values: 0,
    };
    match reader.tokens.next() {
        None | Some((Token::Word("null"), _)) => Ok(Value::Map(Rc::new([]))),
        Some((first, _)) => reader.value(first, 0),
    }
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    redacted: bool,
    values: usize,
}

impl<'a> Reader<'a> {
    fn value(&mut self, first: Token<'a>, depth: usize) -> Result<Value<'a>, EvaluationError> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return Err(EvaluationError::Exhausted);
        }
        Ok(match first {
            Token::Word("null") => Value::Null,
            Token::Word("true") => Value::Bool(true),
            Token::Word("false") => Value::Bool(false),
            Token::Word(number) => Value::Number(Number::parse(number).ok_or_else(malformed)?),
            Token::String(raw) if self.is_masked(raw) => Value::Masked,
            Token::String(raw) => Value::escaped(raw),
            Token::Array => {
                let mut items = Vec::new();
                while let Some(token) = self.inner()? {
                    items.push(self.value(token, depth + 1)?);
                }
                Value::List(items.into())
            }
            Token::Object => {
                let (mut members, mut masked) = (Vec::new(), false);
                while let Some(Token::Key(key)) = self.inner()? {
                    masked |= self.is_masked(key);
                    let token = self.inner()?.ok_or_else(malformed)?;
                    members.push((tokens::unescape(key).into(), self.value(token, depth + 1)?));
                }
                if masked {
                    Value::Masked
                } else {
                    Value::Map(members.into())
                }
            }
            Token::Key(_) | Token::End => return Err(malformed()),
        })
    }

    /// The next token of a list or an object, or `None` at its end.
    fn inner(&mut self) -> Result<Option<Token<'a>>, EvaluationError> {
        let (token, _) = self.tokens.next().ok_or_else(malformed)?;
        Ok((token != Token::End).then_some(token))
    }

    fn is_masked(&self, raw: &str) -> bool {
        self.redacted && raw.contains(MASK_START)
    }
}

fn malformed() -> EvaluationError {
    EvaluationError::Failed("the arguments are not JSON".into())
}
