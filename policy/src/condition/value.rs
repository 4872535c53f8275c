//! The values that expressions work on.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Ordering;
use std::ops::Deref;
use std::rc::Rc;

use toolward_protocol::tokens;

use super::number::{Number, too_many_digits};
use super::{Budget, EvaluationError};

const HIDDEN: EvaluationError = EvaluationError::Unknown("a value that redaction hid");

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Text<'a>),
    List(Rc<[Value<'a>]>),
    Map(Rc<[(Text<'a>, Value<'a>)]>),
    /// A timestamp or a duration.
    Time(Rc<cel::Value>),
    /// What `type()` gives.
    Type(&'static str),
    /// The tenant or client of a caller who has none. No argument equals `Absent`, not even `null`.
    Absent,
    /// What redaction took out of an audit record.
    Masked,
}

#[derive(Clone, Debug)]
pub(super) enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
    /// A string with its JSON escapes. It is decoded on first read, and most long arguments are
    /// never read.
    Escaped(Rc<(&'a str, OnceCell<String>)>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
            Self::Escaped(text) => text.1.get_or_init(|| tokens::unescape(text.0).into()),
        }
    }
}

impl<'a> From<Cow<'a, str>> for Text<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        match text {
            Cow::Borrowed(text) => Self::Borrowed(text),
            Cow::Owned(text) => Self::Shared(text.into()),
        }
    }
}

impl<'a> Value<'a> {
    pub(super) fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into().into())
    }

    pub(super) fn escaped(raw: &'a str) -> Self {
        Self::Text(match memchr::memchr(b'\\', raw.as_bytes()) {
            Some(_) => Text::Escaped(Rc::new((raw, OnceCell::new()))),
            None => Text::Borrowed(raw),
        })
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Number(Number::Int(count as i64))
    }

    pub(super) fn known(&self) -> Result<Self, EvaluationError> {
        match self {
            Self::Masked => Err(HIDDEN),
            other => Ok(other.clone()),
        }
    }

    pub(super) fn truth(&self) -> Result<bool, EvaluationError> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            other => Err(other.is_not("true or false")),
        }
    }

    pub(super) fn as_str(&self) -> Result<&str, EvaluationError> {
        match self {
            Self::Text(text) => Ok(text),
            other => Err(other.is_not("a string")),
        }
    }

    pub(super) fn member(
        &self,
        name: &str,
        budget: &mut Budget,
    ) -> Result<Option<&Self>, EvaluationError> {
        let Self::Map(members) = self else {
            return Err(self.is_not("an object"));
        };
        budget.spend(members.len() * (1 + name.len() / Budget::BYTES_PER_STEP))?;
        let mut alike = members
            .iter()
            .filter(|(key, _)| toolward_protocol::same_but_for_case(key, name));
        match (alike.next(), alike.next()) {
            (None, _) => Ok(None),
            (Some((key, value)), None) if **key == *name => Ok(Some(value)),
            // `has(args.force)` must not be false for `Force`, which a Go server reads as `force`.
            _ => Err(EvaluationError::Failed(
                "a key differs only in case from the one that is read".into(),
            )),
        }
    }

    /// Comparing different types is an error, not `false`: many servers read `"true"` as `true`.
    pub(super) fn equals(
        &self,
        other: &Self,
        budget: &mut Budget,
    ) -> Result<bool, EvaluationError> {
        budget.spend(1)?;
        match (self, other) {
            (Self::Masked, _) | (_, Self::Masked) => Err(HIDDEN),
            (Self::Null, Self::Null) => Ok(true),
            (Self::Null | Self::Absent, _) | (_, Self::Null | Self::Absent) => Ok(false),
            (Self::Bool(a), Self::Bool(b)) => Ok(a == b),
            (Self::Type(a), Self::Type(b)) => Ok(a == b),
            (Self::List(a), Self::List(b)) if a.len() != b.len() => Ok(false),
            (Self::List(a), Self::List(b)) => {
                every(a.iter().zip(b.iter()).map(|(a, b)| a.equals(b, budget)))
            }
            (Self::Map(a), Self::Map(b)) if a.len() != b.len() => Ok(false),
            (Self::Map(a), Self::Map(_)) => every(a.iter().map(|(key, a)| {
                other
                    .member(key, budget)?
                    .map_or(Ok(false), |b| a.equals(b, budget))
            })),
            (a, b) => Ok(a.compare(b, budget)?.is_eq()),
        }
    }

    pub(super) fn compare(
        &self,
        other: &Self,
        budget: &mut Budget,
    ) -> Result<Ordering, EvaluationError> {
        let order = match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.compare(*b)?),
            (Self::Text(a), Self::Text(b)) => {
                budget.read(a.len().min(b.len()))?;
                Some((**a).cmp(b))
            }
            (Self::Time(a), Self::Time(b)) => a.partial_cmp(b),
            _ => None,
        };
        order.ok_or_else(|| {
            EvaluationError::Mistyped(format!("it compares {} with {}", self.kind(), other.kind()))
        })
    }

    /// Writes JSON, with an object's members sorted so that equal values give equal text.
    pub(super) fn write(
        &self,
        out: &mut String,
        budget: &mut Budget,
    ) -> Result<(), EvaluationError> {
        budget.spend(1)?;
        match self.known()? {
            Self::Null => out.push_str("null"),
            Self::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
            Self::Number(Number::Double(real)) => out.push_str(&real.to_string()),
            Self::Number(number) => {
                out.push_str(&number.whole().ok_or_else(too_many_digits)?.to_string());
            }
            Self::Text(text) => {
                budget.read(text.len())?;
                out.push_str(&toolward_protocol::quote(&text));
            }
            Self::List(items) => {
                out.push('[');
                for (position, item) in items.iter().enumerate() {
                    out.push_str(if position > 0 { "," } else { "" });
                    item.write(out, budget)?;
                }
                out.push(']');
            }
            Self::Map(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_by(|(a, _), (b, _)| (**a).cmp(b));
                out.push('{');
                for (position, (key, value)) in members.into_iter().enumerate() {
                    out.push_str(if position > 0 { "," } else { "" });
                    Self::Text(key.clone()).write(out, budget)?;
                    out.push(':');
                    value.write(out, budget)?;
                }
                out.push('}');
            }
            Self::Time(_) => {
                return Err(EvaluationError::Mistyped(
                    "JSON has no times: wrap it in `string()`".into(),
                ));
            }
            Self::Type(_) => return Err(EvaluationError::Mistyped("JSON has no types".into())),
            Self::Absent | Self::Masked => {
                return Err(EvaluationError::Failed(
                    "the caller has no such field".into(),
                ));
            }
        }
        Ok(())
    }

    /// Adds every string and key at any depth. A masked value may be or hold one, so it is added too.
    pub(super) fn strings(
        &self,
        all: &mut Vec<Self>,
        budget: &mut Budget,
    ) -> Result<(), EvaluationError> {
        budget.spend(1)?;
        match self {
            Self::Text(_) | Self::Masked => all.push(self.clone()),
            Self::List(items) => (items.iter()).try_for_each(|item| item.strings(all, budget))?,
            Self::Map(members) => {
                for (key, value) in members.iter() {
                    all.push(Self::Text(key.clone()));
                    value.strings(all, budget)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn type_name(&self) -> Result<&'static str, EvaluationError> {
        Ok(match self {
            Self::Null | Self::Absent => "null_type",
            Self::Bool(_) => "bool",
            Self::Number(Number::Int(_)) => "int",
            Self::Number(Number::Uint(_)) => "uint",
            Self::Number(_) => "double",
            Self::Text(_) => "string",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Time(time) => match **time {
                cel::Value::Duration(_) => "google.protobuf.Duration",
                _ => "google.protobuf.Timestamp",
            },
            Self::Type(_) => "type",
            Self::Masked => return Err(HIDDEN),
        })
    }

    pub(super) fn is_not(&self, wanted: &str) -> EvaluationError {
        match self.known() {
            Err(unknown) => unknown,
            Ok(_) => {
                EvaluationError::Mistyped(format!("it needs {wanted} and gets {}", self.kind()))
            }
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "an object",
            Self::Time(_) => "a time",
            Self::Type(_) => "a type",
            Self::Absent | Self::Masked => "nothing",
        }
    }
}

/// CEL's `&&`: one false operand makes the result false, even if other operands are errors.
pub(super) fn every(
    truths: impl Iterator<Item = Result<bool, EvaluationError>>,
) -> Result<bool, EvaluationError> {
    any(truths.map(|truth| truth.map(|truth| !truth))).map(|truth| !truth)
}

/// CEL's `||`: one true operand makes the result true. An unknown operand outranks a failed one,
/// since it may yet turn out true.
pub(super) fn any(
    truths: impl Iterator<Item = Result<bool, EvaluationError>>,
) -> Result<bool, EvaluationError> {
    let mut result = Ok(false);
    for truth in truths {
        match truth {
            Ok(true) => return Ok(true),
            Err(EvaluationError::Exhausted) => return truth,
            Err(EvaluationError::Unknown(_)) => result = truth,
            Err(_) if result.is_ok() => result = truth,
            _ => {}
        }
    }
    result
}
