//! Finding arithmetic on the wrong types of number at load.
//!
//! Trying an expression on a sample caller can't find these mistakes where `args` is involved. But
//! whatever the arguments are, a number in them is a double, so the types can be worked out.

use std::mem::discriminant;

use super::facts::Fact;
use super::number::{Arithmetic, Number};
use super::tree::{Binary, Loop, Node, Optional};

/// The error says what to write instead.
pub(super) fn check(root: &Node) -> Result<(), String> {
    Checker::default().numbers(root).map(drop)
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    /// With its value, if it is a literal.
    Int(Option<i64>),
    Uint,
    Double,
    /// Any part of the arguments, the annotations or the claims. If it is a number, it is a double.
    Json,
}

/// The types of number that an expression may give, each with how many lists or objects it lies in.
type Numbers = Vec<(Type, usize)>;

#[derive(Default)]
struct Checker {
    locals: Vec<Numbers>,
}

impl Checker {
    fn numbers(&mut self, node: &Node) -> Result<Numbers, String> {
        let only = |kind| vec![(kind, 0)];
        Ok(match node {
            Node::Number(Number::Int(int)) => only(Type::Int(Some(*int))),
            Node::Number(Number::Uint(_)) => only(Type::Uint),
            Node::Number(_) => only(Type::Double),
            Node::Fact(Fact::Arguments | Fact::Annotations | Fact::Claims) => only(Type::Json),
            Node::Local(depth) => self.locals.get(*depth).cloned().unwrap_or_default(),
            Node::List(items) => nested(self.any_of(items)?),
            Node::Map(entries) => {
                self.any_of(entries.iter().map(|(key, _)| key))?;
                nested(self.any_of(entries.iter().map(|(_, value)| value))?)
            }
            Node::Field(owner, _) => members(self.numbers(owner)?),
            Node::Binary(Binary::Index, operands) => {
                self.numbers(&operands[1])?;
                members(self.numbers(&operands[0])?)
            }
            Node::Negate(operand) => {
                let numbers = self.numbers(operand)?.into_iter();
                numbers
                    .map(|(kind, depth)| (computed(kind), depth))
                    .collect()
            }
            Node::Binary(Binary::Calculate(operator), operands) => {
                let (a, b) = (self.numbers(&operands[0])?, self.numbers(&operands[1])?);
                calculate(*operator, &a, &b)?
            }
            Node::Choose(operands) => {
                self.numbers(&operands[0])?;
                self.any_of(&operands[1..])?
            }
            Node::Loop(kind, operands) => {
                let range = self.numbers(&operands[0])?;
                let items = match &operands[0] {
                    // A loop over an object gets its keys.
                    Node::Map(_) => Vec::new(),
                    _ => members(range),
                };
                self.locals.push(items.clone());
                let results = self.numbers(&operands[1])?;
                self.locals.pop();
                match kind {
                    Loop::Map => nested(results),
                    Loop::Filter => nested(items),
                    Loop::All | Loop::Exists | Loop::ExistsOne => Vec::new(),
                }
            }
            Node::Size(operand) => self.numbers(operand).map(|_| only(Type::Int(None)))?,
            Node::Library(call, operands) => {
                self.any_of(operands)?;
                match call.name {
                    "double" => only(Type::Double),
                    _ if call.gives_int() => only(Type::Int(None)),
                    _ => Vec::new(),
                }
            }
            Node::OnStrings(function, operands) => {
                for (position, operand) in operands.iter().enumerate() {
                    let is_double = |it: &_| matches!(it, (Type::Json | Type::Double, 0));
                    if self.numbers(operand)?.iter().any(is_double)
                        && function.takes_int_at(position)
                    {
                        return Err("a position or a count is an int, and a JSON number is a double: wrap it in `int()`".into());
                    }
                }
                Vec::from_iter(function.gives_int().then_some((Type::Int(None), 0)))
            }
            Node::ValueOf(optional, default) => {
                let mut numbers = self.optional(optional)?;
                for number in self.any_of(default.as_deref())? {
                    add(&mut numbers, number);
                }
                numbers
            }
            Node::Binary(Binary::Equals, operands)
                if let [Node::TypeOf(value), other] | [other, Node::TypeOf(value)] =
                    &**operands =>
            {
                self.numbers(other)?;
                match (&self.numbers(value)?[..], other) {
                    (_, Node::Text(_)) => {
                        Err("a type has no quotes, as in `type(args.x) == string`")
                    }
                    ([(Type::Json, 0)], Node::TypeName("int" | "uint")) => {
                        Err("a JSON number is a double, even `5`: write `type(args.n) == double`")
                    }
                    _ => Ok(Vec::new()),
                }?
            }
            other => self.any_of(other.operands()).map(|_| Vec::new())?,
        })
    }

    fn optional(&mut self, optional: &Optional) -> Result<Numbers, String> {
        Ok(match optional {
            Optional::Fact(fact) => self.numbers(fact)?,
            Optional::Member(owner, key) => {
                self.numbers(key).and(self.numbers(owner)).map(members)?
            }
            Optional::Chained(owner, key) => {
                self.numbers(key).and(self.optional(owner)).map(members)?
            }
            Optional::Or(both) => [self.optional(&both[0])?, self.optional(&both[1])?].concat(),
        })
    }

    fn any_of<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Result<Numbers, String> {
        let mut all = Vec::new();
        for node in nodes {
            for number in self.numbers(node)? {
                add(&mut all, number);
            }
        }
        Ok(all)
    }
}

fn calculate(operator: Arithmetic, a: &Numbers, b: &Numbers) -> Result<Numbers, String> {
    let mut results = Vec::new();
    for (a, b) in a.iter().flat_map(|a| b.iter().map(move |b| (*a, *b))) {
        match (a, b) {
            ((a, 0), (b, 0)) => add(&mut results, (result(operator, a, b)?, 0)),
            // Lists are joined.
            _ => [a, b]
                .into_iter()
                .for_each(|(kind, depth)| add(&mut results, (kind, depth.max(1)))),
        }
    }
    Ok(results)
}

fn result(operator: Arithmetic, a: Type, b: Type) -> Result<Type, String> {
    use Type::{Double, Int, Json, Uint};
    let sign = operator.sign();
    let cause = if a == Json || b == Json {
        "a JSON number is a double, and "
    } else {
        ""
    };
    match (a, b) {
        (Double | Json, _) | (_, Double | Json) if operator == Arithmetic::Remainder => Err(
            format!("{cause}`%` takes no double: wrap it in `int()`, as in `int(args.n) % 2`"),
        ),
        // Nothing in the text shows that `7 / 2` is 3.5 here, and 3 for the same numbers written out.
        (Json, Json) if operator == Arithmetic::Divide => Err(
            "say how `/` divides two JSON numbers: write `double(a) / b` to keep the fraction, \
             or `int(a) / int(b)` to drop it"
                .into(),
        ),
        (Json, Json) => Ok(Json),
        (Double | Json, Double | Json) => Ok(Double),
        (Int(_), Int(_)) => Ok(Int(None)),
        (Uint, Uint) => Ok(Uint),
        (Uint, _) | (_, Uint) => Err(format!(
            "`{sign}` can't mix a uint with another type of number: drop the `u`"
        )),
        (Int(literal), _) | (_, Int(literal)) => {
            let change = literal.map_or("wrap the int in `double()`".into(), |int| {
                format!("write `{int}.0` for `{int}`")
            });
            Err(format!(
                "{cause}`{sign}` can't mix a double with an int: {change}, \
                 or wrap the double in `int()` to drop its fraction"
            ))
        }
    }
}

fn computed(kind: Type) -> Type {
    match kind {
        Type::Int(_) => Type::Int(None),
        other => other,
    }
}

/// Keeps one of each type and depth, so that the list can't double with each loop.
fn add(all: &mut Numbers, (kind, depth): (Type, usize)) {
    let same =
        |known: &(Type, usize)| discriminant(&known.0) == discriminant(&kind) && known.1 == depth;
    if !all.iter().any(same) {
        all.push((kind, depth));
    }
}

fn nested(numbers: Numbers) -> Numbers {
    let deeper = |(kind, depth)| (kind, depth + 1);
    numbers.into_iter().map(deeper).collect()
}

fn members(numbers: Numbers) -> Numbers {
    let member = |(kind, depth): (Type, usize)| match kind {
        Type::Json => Some((kind, depth.saturating_sub(1))),
        _ => Some((kind, depth.checked_sub(1)?)),
    };
    numbers.into_iter().filter_map(member).collect()
}
