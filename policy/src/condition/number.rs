//! Numbers that compare by value, however they were written.

use std::cmp::Ordering;

use super::EvaluationError;

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Whole(i128),
    Real(f64),
    /// A number written with more digits than a double keeps, so servers differ on what it equals.
    Rounded(f64),
}

impl Number {
    /// Reads a JSON number. `5.0` and `5e0` are the whole number 5.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse() {
            return Some(Self::Whole(whole));
        }
        let real: f64 = text.parse().ok()?;
        // A double keeps any 15 digits.
        let kept = text.len() <= 15 && real.is_normal()
            || real.is_finite() && digits(text) == digits(&format!("{real:e}"));
        Some(if !kept {
            Self::Rounded(real)
        } else if real.fract() == 0.0 && real.abs() < 2f64.powi(53) {
            Self::Whole(real as i128)
        } else {
            Self::Real(real)
        })
    }

    pub(super) fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) | Self::Rounded(real) => real,
        }
    }

    pub(super) fn compare(self, other: Self) -> Result<Ordering, EvaluationError> {
        let rough = self.real().partial_cmp(&other.real());
        match (self, other, rough) {
            (Self::Whole(a), Self::Whole(b), _) => Ok(a.cmp(&b)),
            (_, _, None) => Err(EvaluationError::Failed("a value is not a number".into())),
            (_, _, Some(order @ (Ordering::Less | Ordering::Greater))) => Ok(order),
            (Self::Rounded(_), _, _) | (_, Self::Rounded(_), _) => Err(EvaluationError::Failed(
                "a number has too many digits to compare".into(),
            )),
            (Self::Whole(a), Self::Real(b), _) => Ok(a.cmp(&(b as i128))),
            (Self::Real(a), Self::Whole(b), _) => Ok((a as i128).cmp(&b)),
            (Self::Real(_), Self::Real(_), _) => Ok(Ordering::Equal),
        }
    }

    pub(super) fn calculate(
        self,
        operator: Arithmetic,
        other: Self,
    ) -> Result<Self, EvaluationError> {
        let (a, b) = (self.real(), other.real());
        let result = match (self, other) {
            (Self::Whole(a), Self::Whole(b)) => match operator {
                Arithmetic::Add => a.checked_add(b),
                Arithmetic::Subtract => a.checked_sub(b),
                Arithmetic::Multiply => a.checked_mul(b),
                Arithmetic::Divide => a.checked_div(b),
                Arithmetic::Remainder => a.checked_rem(b),
            }
            .map(Self::Whole),
            _ => Some(match operator {
                Arithmetic::Add => a + b,
                Arithmetic::Subtract => a - b,
                Arithmetic::Multiply => a * b,
                Arithmetic::Divide => a / b,
                Arithmetic::Remainder => a % b,
            })
            .filter(|real| real.is_finite())
            .map(|real| match (self, other) {
                (Self::Rounded(_), _) | (_, Self::Rounded(_)) => Self::Rounded(real),
                _ => Self::Real(real),
            }),
        };
        result.ok_or_else(|| {
            EvaluationError::Failed("arithmetic overflows or divides by zero".into())
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The significant digits of a number's text.
fn digits(text: &str) -> String {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    mantissa
        .replace(['-', '.'], "")
        .trim_matches('0')
        .to_owned()
}
