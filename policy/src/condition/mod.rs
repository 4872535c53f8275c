//! CEL expressions over `caller`, `args`, `tool` and `now`.
//!
//! The `cel` crate parses the expressions and supplies most conversions. This module evaluates
//! them, because a policy needs three things that the crate's interpreter lacks: a bound on cost,
//! an answer of "unknown" for a call that hasn't been made yet, and an evaluation error wherever an
//! upstream could read a value differently.
//!
//! An expression gives the value that CEL defines, or is refused. It never gives another value.

mod arithmetic;
mod compile;
mod evaluate;
mod facts;
mod glob;
mod library;
mod number;
mod pitfalls;
mod places;
mod re2;
mod sql;
mod strings;
mod time;
mod tree;
mod value;

use crate::document::Context;
use crate::lint::Warning;
use crate::yaml::{Located, Mistake, Place};

pub use facts::Evidence;
pub(crate) use facts::Facts;

use evaluate::Evaluator;
use pitfalls::Pitfall;
use tree::Node;
use value::Value;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum EvaluationError {
    #[error("it needs {0}")]
    Unknown(&'static str),
    /// An operand of the wrong type. Where no argument is involved, this is found at load.
    #[error("{0}")]
    Mistyped(String),
    #[error("{0}")]
    Failed(String),
    /// The budget is spent. This ends the evaluation, so that no loop can repeat the costly step.
    #[error("it takes too many steps, or the arguments have too many values")]
    Exhausted,
}

pub(crate) struct Expression {
    pub(crate) text: String,
    root: Node,
    place: Place,
    pub(crate) reads_arguments: bool,
    /// Whether it reads something of `caller`, and not `caller.issuer`.
    pub(crate) trusts_any_issuer: bool,
    /// If the expression reads no `caller`, `tool` or `now`: its result while the arguments
    /// are unknown.
    without_arguments: Option<Result<bool, EvaluationError>>,
}

impl Expression {
    pub(crate) fn compile(written: &Located<String>, context: &Context) -> Result<Self, Mistake> {
        compile::compile(written, context)
    }

    /// Compiles an expression that has to be true or false.
    pub(crate) fn condition(written: &Located<String>, context: &Context) -> Result<Self, Mistake> {
        let expression = Self::compile(written, context)?;
        (context.warnings.borrow_mut()).extend(expression.warnings(None));
        match expression.holds(&Facts::sample()) {
            Err(EvaluationError::Mistyped(message)) => {
                Err(context.source.mistake(written.place, message))
            }
            _ => Ok(expression),
        }
    }

    /// The tests by which another spelling of a path makes the condition give `answer`. They matter
    /// where that answer lets a call through: `true` in an allow, and `false` anywhere else.
    pub(crate) fn ways_round(&self, answer: bool) -> impl Iterator<Item = Warning> {
        self.warnings(Some(answer))
    }

    fn warnings(&self, wrongly: Option<bool>) -> impl Iterator<Item = Warning> {
        let pitfalls = pitfalls::find(&self.root).into_iter();
        (pitfalls.filter(move |pitfall| pitfall.wrongly == wrongly)).map(
            |Pitfall { message, help, .. }| Warning {
                place: self.place,
                message: message.into(),
                help: help.into(),
            },
        )
    }

    pub(crate) fn holds(&self, facts: &Facts) -> Result<bool, EvaluationError> {
        match &self.without_arguments {
            Some(known) if facts.lacks_arguments() => known.clone(),
            _ => Evaluator::new(facts).evaluate(&self.root)?.truth(),
        }
    }

    /// Whether the expression is false for every caller, as `false && …` is.
    pub(crate) fn is_never_true(&self) -> bool {
        self.without_arguments == Some(Ok(false))
    }

    /// The value as JSON text.
    pub(crate) fn json(&self, facts: &Facts) -> Result<String, EvaluationError> {
        let mut evaluator = Evaluator::new(facts);
        let mut json = String::new();
        evaluator
            .evaluate(&self.root)?
            .write(&mut json, &mut evaluator.budget)?;
        Ok(json)
    }

    /// The value as a key. `7`, `7.0` and `"7"` are one key, since most servers read them as one id.
    pub(crate) fn key(&self, facts: &Facts) -> Result<String, EvaluationError> {
        let mut evaluator = Evaluator::new(facts);
        let mut key = String::new();
        match evaluator.evaluate(&self.root)? {
            Value::Null => return Err(EvaluationError::Failed("it is null".into())),
            Value::Text(text) => key.push_str(&text),
            other => other.write(&mut key, &mut evaluator.budget)?,
        }
        Ok(key)
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// The work that one evaluation may still do.
struct Budget(usize);

impl Budget {
    const STEPS: usize = 1_000_000;
    const BYTES_PER_STEP: usize = 32;

    fn spend(&mut self, steps: usize) -> Result<(), EvaluationError> {
        self.0 = self
            .0
            .checked_sub(steps)
            .ok_or(EvaluationError::Exhausted)?;
        Ok(())
    }

    fn read(&mut self, bytes: usize) -> Result<(), EvaluationError> {
        self.spend(1 + bytes / Self::BYTES_PER_STEP)
    }
}
