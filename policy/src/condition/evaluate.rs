//! Evaluating a compiled expression within its budget.

use std::collections::HashSet;
use std::rc::Rc;

use super::facts::Fact;
use super::number::Arithmetic;
use super::tree::{Binary, Loop, Node, Optional, TextTest};
use super::value::{Value, any, every};
use super::{Budget, EvaluationError, Facts, library, sql};

pub(super) const REPEATED_KEY: &str = "an object has the same key twice";

pub(super) struct Evaluator<'f> {
    facts: Facts<'f>,
    /// Each fact is read once, so a loop can't have the arguments parsed again and again.
    read: Vec<(Fact, Value<'f>)>,
    locals: Vec<Value<'f>>,
    pub(super) budget: Budget,
}

impl<'f> Evaluator<'f> {
    pub(super) fn new(facts: &Facts<'f>) -> Self {
        Self {
            facts: *facts,
            read: Vec::new(),
            locals: Vec::new(),
            budget: Budget(Budget::STEPS),
        }
    }

    /// For trying a part of an expression at load, within loops whose variables are unknown.
    pub(super) fn within_loops(mut self, depth: usize) -> Self {
        self.locals = vec![Value::Masked; depth];
        self
    }

    pub(super) fn evaluate(&mut self, node: &'f Node) -> Result<Value<'f>, EvaluationError> {
        self.budget.spend(1)?;
        Ok(match node {
            Node::Null => Value::Null,
            Node::Bool(truth) => Value::Bool(*truth),
            Node::Number(number) => Value::Number(*number),
            Node::Text(text) => Value::text(text),
            Node::List(items) => Value::List(self.each(items)?.into()),
            Node::Map(entries) => self.map(entries)?,
            Node::Fact(fact) => self.fact(*fact)?,
            Node::Local(depth) => self.locals.get(*depth).unwrap_or(&Value::Masked).known()?,
            Node::Field(owner, field) => {
                let owner = self.evaluate(owner)?;
                let member = owner.member(field, &mut self.budget)?;
                member
                    .ok_or_else(|| EvaluationError::Failed(format!("`{field}` is missing")))?
                    .known()?
            }
            Node::Has(owner, field) => Value::Bool(
                self.evaluate(owner)?
                    .member(field, &mut self.budget)?
                    .is_some(),
            ),
            Node::IsNull(operand) => Value::Bool(matches!(
                self.evaluate(operand)?,
                Value::Null | Value::Absent
            )),
            Node::Not(operand) => Value::Bool(!self.truth(operand)?),
            Node::Negate(operand) => match self.evaluate(operand)? {
                Value::Number(number) => Value::Number(number.negate()?),
                other => return Err(other.is_not("a number")),
            },
            Node::Size(operand) => Value::count(match self.evaluate(operand)? {
                Value::Text(text) => {
                    self.budget.read(text.len())?;
                    text.chars().count()
                }
                Value::List(items) => items.len(),
                Value::Map(members) => members.len(),
                other => return Err(other.is_not("a string, a list or an object")),
            }),
            Node::TypeName(name) => Value::Type(name),
            Node::TypeOf(operand) => Value::Type(self.evaluate(operand)?.type_name()?),
            Node::Strings(operand) => {
                let mut all = Vec::new();
                (self.evaluate(operand)?).strings(&mut all, &mut self.budget)?;
                Value::List(all.into())
            }
            Node::IsReadOnlySql(operand) => {
                let text = self.evaluate(operand)?;
                Value::Bool(sql::is_read_only(text.as_str()?, &mut self.budget)?)
            }
            Node::Glob(operand, globs) => {
                let path = self.evaluate(operand)?;
                Value::Bool(globs.matches(path.as_str()?, &mut self.budget)?)
            }
            Node::Matches(operand, regex, _) => {
                let operand = self.evaluate(operand)?;
                self.budget.read(operand.as_str()?.len())?;
                Value::Bool(regex.is_match(operand.as_str()?.as_bytes()))
            }
            Node::And(operands) => {
                Value::Bool(every(operands.iter().map(|operand| self.truth(operand)))?)
            }
            Node::Or(operands) => {
                Value::Bool(any(operands.iter().map(|operand| self.truth(operand)))?)
            }
            Node::Choose(operands) => {
                let [test, yes, no] = &**operands;
                let chosen = if self.truth(test)? { yes } else { no };
                self.evaluate(chosen)?
            }
            Node::InLiterals(operand, items) => {
                let wanted = self.evaluate(operand)?;
                Value::Bool(any(items.iter().map(|item| {
                    wanted.equals(&self.evaluate(item)?, &mut self.budget)
                }))?)
            }
            Node::Binary(operator, operands) => {
                let (a, b) = (self.evaluate(&operands[0])?, self.evaluate(&operands[1])?);
                self.binary(*operator, a, b)?
            }
            Node::Loop(kind, operands) => self.repeat(*kind, &operands[0], &operands[1])?,
            Node::Library(call, operands) => call.apply(&self.each(operands)?, &mut self.budget)?,
            Node::OnStrings(function, operands) => {
                function.apply(&self.each(operands)?, &mut self.budget)?
            }
            Node::HasValue(optional) => Value::Bool(self.optional(optional)?.is_some()),
            Node::ValueOf(optional, default) => match (self.optional(optional)?, default) {
                (Some(value), _) => value.known()?,
                (None, Some(default)) => self.evaluate(default)?,
                (None, None) => {
                    return Err(EvaluationError::Failed(
                        "an optional value is missing".into(),
                    ));
                }
            },
        })
    }

    fn optional(&mut self, optional: &'f Optional) -> Result<Option<Value<'f>>, EvaluationError> {
        let (owner, key) = match optional {
            Optional::Fact(fact) => {
                return Ok(Some(self.evaluate(fact)?).filter(|it| !matches!(it, Value::Absent)));
            }
            Optional::Or(both) => {
                return match self.optional(&both[0])? {
                    None => self.optional(&both[1]),
                    found => Ok(found),
                };
            }
            Optional::Member(owner, key) => (self.evaluate(owner)?, key),
            Optional::Chained(owner, key) => match self.optional(owner)? {
                Some(owner) => (owner, key),
                None => return Ok(None),
            },
        };
        let key = self.evaluate(key)?;
        Ok(index(&owner, &key, &mut self.budget)?.cloned())
    }

    fn map(&mut self, entries: &'f [(Node, Node)]) -> Result<Value<'f>, EvaluationError> {
        let mut members = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            match self.evaluate(key)? {
                Value::Text(key) => {
                    self.budget.read(key.len())?;
                    members.push((key, self.evaluate(value)?));
                }
                other => return Err(other.is_not("a string")),
            }
        }
        let keys: HashSet<&str> = members.iter().map(|(key, _)| &**key).collect();
        if keys.len() < members.len() {
            return Err(EvaluationError::Failed(REPEATED_KEY.into()));
        }
        Ok(Value::Map(members.into()))
    }

    fn fact(&mut self, fact: Fact) -> Result<Value<'f>, EvaluationError> {
        if let Some((_, value)) = self.read.iter().find(|(read, _)| *read == fact) {
            return value.known();
        }
        let value = self.facts.get(fact)?;
        self.read.push((fact, value.clone()));
        value.known()
    }

    fn binary(
        &mut self,
        operator: Binary,
        a: Value<'f>,
        b: Value<'f>,
    ) -> Result<Value<'f>, EvaluationError> {
        let budget = &mut self.budget;
        Ok(Value::Bool(match (operator, &a, &b) {
            (Binary::Calculate(operator), _, _) => return calculate(operator, &a, &b, budget),
            (Binary::Index, _, _) => {
                let missing = || EvaluationError::Failed("there is nothing at that index".into());
                return index(&a, &b, budget)?.ok_or_else(missing)?.known();
            }
            (Binary::Equals, _, _) => a.equals(&b, budget)?,
            (Binary::Compare(wanted), _, _) => wanted(a.compare(&b, budget)?),
            (Binary::In, _, Value::List(items)) => {
                any(items.iter().map(|item| a.equals(item, budget)))?
            }
            (Binary::In, Value::Absent, Value::Map(_)) => false,
            (Binary::In, _, Value::Map(_)) => b.member(a.as_str()?, budget)?.is_some(),
            (Binary::In, _, _) => return Err(b.is_not("a list or an object")),
            (Binary::Text(test), _, _) => {
                let (text, part) = (a.as_str()?, b.as_str()?);
                budget.read(text.len() + part.len())?;
                match test {
                    TextTest::Contains => text.contains(part),
                    TextTest::StartsWith => text.starts_with(part),
                    TextTest::EndsWith => text.ends_with(part),
                }
            }
            (Binary::Place(test), _, _) => {
                let places = if let Value::List(places) = &b {
                    places
                } else {
                    std::slice::from_ref(&b)
                };
                let text = a.as_str()?;
                any(places.iter().map(|place| {
                    let place = place.as_str()?;
                    // Parsing a path or a URL costs several times as much as reading it.
                    budget.read(8 * (text.len() + place.len()))?;
                    (test.apply)(text, place)
                }))?
            }
        }))
    }

    fn repeat(
        &mut self,
        kind: Loop,
        range: &'f Node,
        body: &'f Node,
    ) -> Result<Value<'f>, EvaluationError> {
        let items: Rc<[Value]> = match self.evaluate(range)? {
            Value::List(items) => items,
            Value::Map(members) => {
                self.budget.spend(members.len())?;
                members
                    .iter()
                    .map(|(key, _)| Value::Text(key.clone()))
                    .collect()
            }
            other => return Err(other.is_not("a list or an object")),
        };
        let results = items.iter().map(|item| {
            self.locals.push(item.clone());
            let result = self.evaluate(body);
            self.locals.pop();
            result
        });
        Ok(match kind {
            Loop::All => Value::Bool(every(results.map(|result| result?.truth()))?),
            Loop::Exists => Value::Bool(any(results.map(|result| result?.truth()))?),
            Loop::Map => Value::List(results.collect::<Result<_, _>>()?),
            Loop::Filter | Loop::ExistsOne => {
                let mut kept = Vec::new();
                for (item, result) in items.iter().zip(results) {
                    if result?.truth()? {
                        kept.push(item.clone());
                    }
                }
                match kind {
                    Loop::Filter => Value::List(kept.into()),
                    _ => Value::Bool(kept.len() == 1),
                }
            }
        })
    }

    fn each(&mut self, nodes: &'f [Node]) -> Result<Vec<Value<'f>>, EvaluationError> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    fn truth(&mut self, node: &'f Node) -> Result<bool, EvaluationError> {
        self.evaluate(node)?.truth()
    }
}

fn calculate<'a>(
    operator: Arithmetic,
    a: &Value<'a>,
    b: &Value<'a>,
    budget: &mut Budget,
) -> Result<Value<'a>, EvaluationError> {
    match (operator, a, b) {
        (_, Value::Number(a), Value::Number(b)) => a.calculate(operator, *b).map(Value::Number),
        (Arithmetic::Add, Value::Text(a), Value::Text(b)) => {
            budget.read(a.len() + b.len())?;
            Ok(Value::text([&**a, &**b].concat()))
        }
        (Arithmetic::Add, Value::List(a), Value::List(b)) => {
            budget.spend(a.len() + b.len())?;
            Ok(Value::List(a.iter().chain(b.iter()).cloned().collect()))
        }
        (Arithmetic::Add, Value::Time(a), Value::Time(b)) => {
            library::result((**a).clone() + (**b).clone())
        }
        (Arithmetic::Subtract, Value::Time(a), Value::Time(b)) => {
            library::result((**a).clone() - (**b).clone())
        }
        _ => Err(EvaluationError::Mistyped(format!(
            "it does arithmetic on {} and {}",
            a.kind(),
            b.kind()
        ))),
    }
}

fn index<'v, 'a>(
    owner: &'v Value<'a>,
    key: &Value<'a>,
    budget: &mut Budget,
) -> Result<Option<&'v Value<'a>>, EvaluationError> {
    Ok(match (owner, key) {
        (Value::List(items), Value::Number(number)) if let Some(position) = number.whole() => {
            usize::try_from(position)
                .ok()
                .and_then(|position| items.get(position))
        }
        (Value::List(_), other) => return Err(other.is_not("a whole number")),
        _ => owner.member(key.as_str()?, budget)?,
    })
}
