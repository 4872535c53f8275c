//! Compiling operators, macros and functions.

use std::cmp::Ordering;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators as op};
use regex::bytes::Regex;

use super::optional::is_optional;
use super::{Compiler, look_up, names};
use crate::condition::glob::Globs;
use crate::condition::library::{self, Call};
use crate::condition::number::Arithmetic;
use crate::condition::tree::{Binary, Loop, Node, TextTest};
use crate::condition::{places, re2, strings};
use crate::lint::Warning;
use crate::yaml::Mistake;

const LOOPS: [(&str, Loop); 5] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("filter", Loop::Filter),
    ("map", Loop::Map),
];
const TEXT_TESTS: [(&str, Binary); 5] = [
    ("contains", Binary::Text(TextTest::Contains)),
    ("startsWith", Binary::Text(TextTest::StartsWith)),
    ("endsWith", Binary::Text(TextTest::EndsWith)),
    ("under", Binary::Place(places::PATH)),
    ("hostIn", Binary::Place(places::HOST)),
];
const METHODS: [&str; 7] = [
    "glob",
    "hasValue",
    "isReadOnlySql",
    "or",
    "orValue",
    "strings",
    "value",
];

/// The functions that are called only on a receiver, but for the library's.
fn methods() -> impl Iterator<Item = &'static str> {
    (names(&LOOPS).chain(names(&TEXT_TESTS)))
        .chain(METHODS)
        .chain(strings::names())
}

impl<'a> Compiler<'a> {
    pub(super) fn call(&mut self, call: &'a CallExpr) -> Result<Node, Mistake> {
        let name = call.func_name.as_str();
        let operands: Vec<&IdedExpr> = call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect();
        let is_method = call.target.is_some();
        if !is_method && methods().any(|own| own == name) {
            return Err(self.mistake(format!("`{name}` is a method: write `value.{name}(…)`")));
        }
        if let (Some(kind), [range, variable, body]) = (look_up(&LOOPS, name), &operands[..]) {
            let Expr::Ident(variable) = &variable.expr else {
                return Err(self.mistake(format!(
                    "`{name}` takes a name first, as in `list.{name}(x, x > 0)`"
                )));
            };
            let range = self.node(range)?;
            self.locals.push(variable);
            let body = self.node(body)?;
            self.locals.pop();
            return Ok(Node::Loop(kind, Box::new([range, body])));
        }
        Ok(match (name, &operands[..]) {
            (op::LOGICAL_NOT, [a]) => Node::Not(self.boxed(a)?),
            (op::NEGATE, [a]) => Node::Negate(self.boxed(a)?),
            (op::LOGICAL_AND, [a, b]) => Node::And(self.pair(a, b)?),
            (op::LOGICAL_OR, [a, b]) => Node::Or(self.pair(a, b)?),
            (op::CONDITIONAL, [a, b, c]) => {
                Node::Choose(Box::new([self.node(a)?, self.node(b)?, self.node(c)?]))
            }
            (op::EQUALS, [a, b]) => self.equals(a, b)?,
            (op::NOT_EQUALS, [a, b]) => Node::Not(Box::new(self.equals(a, b)?)),
            (op::IN, [a, b]) => self.is_in(a, b)?,
            ("has", [a]) if !is_method => self.has(&a.expr)?,
            ("size", [a]) => Node::Size(self.boxed(a)?),
            ("type", [a]) if !is_method => Node::TypeOf(self.boxed(a)?),
            ("strings", [a]) => Node::Strings(self.boxed(a)?),
            ("isReadOnlySql", [a]) => Node::IsReadOnlySql(self.boxed(a)?),
            ("glob", [path, patterns]) => Node::Glob(self.boxed(path)?, self.globs(patterns)?),
            ("matches", [text, pattern]) => {
                let (text, (regex, written)) = (self.boxed(text)?, self.regex(&pattern.expr)?);
                Node::Matches(text, regex, written.into())
            }
            ("hasValue", [a]) => Node::HasValue(self.optional(&a.expr)?.into()),
            ("value", [a]) => Node::ValueOf(self.optional(&a.expr)?.into(), None),
            ("orValue", [a, default]) => {
                Node::ValueOf(self.optional(&a.expr)?.into(), Some(self.boxed(default)?))
            }
            _ if let Some(function) = strings::find(name, operands.len()) => {
                Node::OnStrings(function, self.nodes(operands)?)
            }
            (_, [a, b]) if let Some(operator) = binary(name) => {
                let operands = self.pair(a, b)?;
                if let Binary::Place(test) = operator {
                    self.check_places(test, &operands[1])?;
                }
                Node::Binary(operator, operands)
            }
            _ if let Some(name) = library::find(name, is_method, operands.len()) => {
                let call = Call::new(name, is_method, operands.len());
                Node::Library(call, self.nodes(operands)?)
            }
            _ => return Err(self.unknown_function(name)),
        })
    }

    fn equals(&mut self, a: &'a IdedExpr, b: &'a IdedExpr) -> Result<Node, Mistake> {
        Ok(match *self.pair(a, b)? {
            [Node::Null, other] | [other, Node::Null] => Node::IsNull(Box::new(other)),
            operands => Node::Binary(Binary::Equals, Box::new(operands)),
        })
    }

    fn is_in(&mut self, a: &'a IdedExpr, b: &'a IdedExpr) -> Result<Node, Mistake> {
        let is_literal = |item: &Node| {
            matches!(
                item,
                Node::Null | Node::Bool(_) | Node::Number(_) | Node::Text(_)
            )
        };
        Ok(match *self.pair(a, b)? {
            [wanted, Node::List(items)] if items.iter().all(is_literal) => {
                Node::InLiterals(Box::new(wanted), items)
            }
            operands => Node::Binary(Binary::In, Box::new(operands)),
        })
    }

    fn has(&mut self, operand: &'a Expr) -> Result<Node, Mistake> {
        if matches!(operand, Expr::Select(_)) && is_optional(operand) {
            return Ok(Node::HasValue(self.optional(operand)?.into()));
        }
        match self.translate(operand)? {
            Node::Field(owner, field) => Ok(Node::Has(owner, field)),
            fact @ Node::Fact(_) if matches!(operand, Expr::Select(_)) => {
                Ok(Node::Not(Box::new(Node::IsNull(Box::new(fact)))))
            }
            _ => Err(self.mistake("`has` takes a field, as in `has(args.force)`")),
        }
    }

    fn globs(&mut self, patterns: &'a IdedExpr) -> Result<Box<Globs>, Mistake> {
        let patterns = match self.node(patterns)? {
            Node::List(items) => items,
            one => vec![one],
        };
        let texts = patterns.iter().map(|pattern| match pattern {
            Node::Text(text) => Some(text.as_str()),
            _ => None,
        });
        match texts.collect::<Option<Vec<_>>>() {
            Some(texts) if !texts.is_empty() => {
                (Globs::compile(&texts).map(Box::new)).map_err(|cause| self.mistake(cause))
            }
            _ => Err(self
                .mistake("`glob` takes a pattern in quotes, or a list of them")
                .help("for a folder that depends on the caller, write `path.under(…)`")),
        }
    }

    fn regex(&self, pattern: &'a Expr) -> Result<(Regex, &'a str), Mistake> {
        let Expr::Literal(LiteralValue::String(pattern)) = pattern else {
            return Err(
                self.mistake("`matches` takes a pattern in quotes, so that it can be compiled now")
            );
        };
        if re2::looks_like_another_dialect(pattern.inner()) {
            self.warnings.borrow_mut().insert(Warning {
                place: self.place,
                message: r"in RE2, `\<`, `\>` and `\b{…}`, and `&&`, `--`, `~~` and `[` in a class, are plain characters".into(),
                help: r"write `\b` for a word's edge, and list a class's members; for the characters themselves, write `<`, or `\&` or `\[`".into(),
            });
        }
        let regex = re2::compile(pattern.inner()).map_err(|cause| {
            self.mistake("this is not a regular expression in RE2's syntax")
                .help(cause)
        })?;
        Ok((regex, pattern.inner()))
    }

    fn check_places(&self, test: places::Test, listed: &Node) -> Result<(), Mistake> {
        match listed {
            Node::List(items) => items
                .iter()
                .try_for_each(|item| self.check_places(test, item)),
            Node::Text(text) => {
                (test.check)(text).map_err(|error| self.mistake(format!("`{text}`: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn unknown_function(&self, name: &str) -> Mistake {
        let own = methods().chain(["has", "matches", "size", "type"]);
        let known: Vec<&str> = own.chain(library::names()).collect();
        if known.contains(&name) {
            return self.mistake(format!("`{name}` is not called with these operands"));
        }
        self.mistake(format!("unknown function `{name}`"))
            .suggest(name, known)
    }
}

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        op::LESS => Binary::Compare(Ordering::is_lt),
        op::LESS_EQUALS => Binary::Compare(Ordering::is_le),
        op::GREATER => Binary::Compare(Ordering::is_gt),
        op::GREATER_EQUALS => Binary::Compare(Ordering::is_ge),
        op::ADD => Binary::Calculate(Arithmetic::Add),
        op::SUBSTRACT => Binary::Calculate(Arithmetic::Subtract),
        op::MULTIPLY => Binary::Calculate(Arithmetic::Multiply),
        op::DIVIDE => Binary::Calculate(Arithmetic::Divide),
        op::MODULO => Binary::Calculate(Arithmetic::Remainder),
        op::INDEX => Binary::Index,
        _ => return look_up(&TEXT_TESTS, name),
    })
}
