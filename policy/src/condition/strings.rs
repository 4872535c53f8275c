//! CEL's string extension, as cel-go's `ext/strings.go` has it. A position counts code points.
//!
//! The `cel` crate has these too, but its searches take quadratic time, and it builds a result
//! before the size can be checked.

use super::number::Number;
use super::value::Value;
use super::{Budget, EvaluationError};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    CharAt,
    IndexOf,
    Join,
    LastIndexOf,
    Replace,
    Split,
    Substring,
}

/// Each with the fewest and the most operands, counting the receiver.
const FUNCTIONS: [(&str, Function, usize, usize); 7] = [
    ("charAt", Function::CharAt, 2, 2),
    ("indexOf", Function::IndexOf, 2, 3),
    ("join", Function::Join, 1, 2),
    ("lastIndexOf", Function::LastIndexOf, 2, 3),
    ("replace", Function::Replace, 3, 4),
    ("split", Function::Split, 2, 3),
    ("substring", Function::Substring, 2, 3),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.into_iter().map(|(name, ..)| name)
}

pub(super) fn find(name: &str, operands: usize) -> Option<Function> {
    let mut all = FUNCTIONS.into_iter();
    let (_, function, fewest, most) = all.find(|(known, ..)| *known == name)?;
    (fewest..=most).contains(&operands).then_some(function)
}

impl Function {
    pub(super) fn gives_int(self) -> bool {
        matches!(self, Self::IndexOf | Self::LastIndexOf)
    }

    /// Whether the operand at this position, counting the receiver, is an int.
    pub(super) fn takes_int_at(self, position: usize) -> bool {
        match self {
            Self::CharAt | Self::Substring => position >= 1,
            Self::IndexOf | Self::LastIndexOf | Self::Split => position == 2,
            Self::Replace => position == 3,
            Self::Join => false,
        }
    }

    pub(super) fn apply<'a>(
        self,
        operands: &[Value],
        budget: &mut Budget,
    ) -> Result<Value<'a>, EvaluationError> {
        let (mut texts, mut ints) = (Vec::new(), Vec::new());
        for (position, operand) in operands.iter().enumerate() {
            match operand {
                Value::Number(Number::Int(int)) if self.takes_int_at(position) => ints.push(*int),
                other if self.takes_int_at(position) => return Err(other.is_not("an int")),
                _ if self == Self::Join && position == 0 => {}
                other => texts.push(other.as_str()?),
            }
        }
        budget.read(4 * texts.iter().map(|text| text.len()).sum::<usize>())?;
        let int = ints.first().copied();
        // A negative count means no limit.
        let limit = int
            .and_then(|int| int.try_into().ok())
            .unwrap_or(usize::MAX);
        match (self, &texts[..], operands) {
            (Self::CharAt, [text], _) => {
                let rest = &text[offset(text, int.unwrap_or_default())?..];
                Ok(Value::text(String::from_iter(rest.chars().next())))
            }
            (Self::Substring, [text], _) => {
                let start = offset(text, int.unwrap_or_default())?;
                let end = ints
                    .get(1)
                    .map_or(Ok(text.len()), |end| offset(text, *end))?;
                let part = text.get(start..end).ok_or_else(out_of_range)?;
                Ok(Value::text(part.to_owned()))
            }
            (Self::IndexOf, [text, part], _) => {
                let start = offset(text, int.unwrap_or_default())?;
                Ok(position(
                    text,
                    text[start..].find(part).map(|at| start + at),
                ))
            }
            (Self::LastIndexOf, [text, part], _) => last_index_of(text, part, int),
            (Self::Replace, [text, old, new], _) => {
                let count = text.matches(old).take(limit.min(budget.0 + 1)).count();
                budget.spend(count)?;
                budget.read(count.saturating_mul(new.len()))?;
                Ok(Value::text(text.replacen(old, new, count)))
            }
            (Self::Split, [text, separator], _) => split(text, separator, limit, budget),
            (Self::Join, _, [Value::List(items), ..]) => {
                let separator = texts.first().copied().unwrap_or_default();
                let mut parts = Vec::new();
                for item in items.iter() {
                    let part = item.as_str()?;
                    budget.read(part.len() + separator.len())?;
                    parts.push(part);
                }
                Ok(Value::text(parts.join(separator)))
            }
            _ => Err(operands.first().unwrap_or(&Value::Null).is_not("a list")),
        }
    }
}

/// The last match that starts at or before `from`.
fn last_index_of<'a>(
    text: &str,
    part: &str,
    from: Option<i64>,
) -> Result<Value<'a>, EvaluationError> {
    let end = match from.map(|from| offset(text, from)).transpose()? {
        // cel-go finds nothing from the very end.
        Some(start) if start == text.len() && !part.is_empty() => 0,
        Some(start) => text.floor_char_boundary(start + part.len()),
        None => text.len(),
    };
    Ok(position(text, text[..end].rfind(part)))
}

fn split<'a>(
    text: &str,
    separator: &str,
    limit: usize,
    budget: &mut Budget,
) -> Result<Value<'a>, EvaluationError> {
    let own = |part: &str| budget.spend(1).map(|()| Value::text(part.to_owned()));
    let parts: Result<_, _> = match separator {
        // Rust finds an empty separator before the first character and after the last as well.
        "" => (text.splitn(limit.saturating_add(1), ""))
            .filter(|part| limit > 0 && !part.is_empty())
            .map(own)
            .collect(),
        _ => text.splitn(limit, separator).map(own).collect(),
    };
    parts.map(Value::List)
}

/// The byte at which this code point starts. The end of the text counts as one.
fn offset(text: &str, position: i64) -> Result<usize, EvaluationError> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let position = usize::try_from(position).map_err(|_| out_of_range())?;
    starts.nth(position).ok_or_else(out_of_range)
}

fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    offset.map_or(Value::Number(Number::Int(-1)), |at| {
        Value::count(text[..at].chars().count())
    })
}

fn out_of_range() -> EvaluationError {
    EvaluationError::Failed("a position is outside the string".into())
}
