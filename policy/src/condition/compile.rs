//! From CEL text to a tree in which every name is resolved.

use std::cell::RefCell;
use std::collections::BTreeSet;

use std::cmp::Ordering;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators as op};
use regex::bytes::Regex;

use super::evaluate::{Evaluator, REPEATED_KEY};
use super::facts::{Fact, Facts};
use super::library::{self, Call};
use super::number::{Arithmetic, Number};
use super::{EvaluationError, Expression, arithmetic, places, re2};
use crate::document::Context;
use crate::lint::Warning;
use crate::yaml::{Located, Mistake, Place, Source};

const MAX_LEN: usize = 16 * 1024;

const CALLER: [(&str, Fact); 6] = [
    ("subject", Fact::Subject),
    ("issuer", Fact::Issuer),
    ("tenant", Fact::Tenant),
    ("client", Fact::Client),
    ("groups", Fact::Groups),
    ("scopes", Fact::Scopes),
];
const TOOL: [(&str, Fact); 3] = [
    ("upstream", Fact::Upstream),
    ("name", Fact::Name),
    ("annotations", Fact::Annotations),
];
const LOOPS: [(&str, Loop); 5] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("filter", Loop::Filter),
    ("map", Loop::Map),
];
const TEXT_TESTS: [(&str, Binary); 5] = [
    ("contains", Binary::Text(|text, part| text.contains(part))),
    (
        "startsWith",
        Binary::Text(|text, part| text.starts_with(part)),
    ),
    ("endsWith", Binary::Text(|text, part| text.ends_with(part))),
    ("under", Binary::Place(places::PATH)),
    ("hostIn", Binary::Place(places::HOST)),
];

pub(super) enum Node {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Fact(Fact),
    /// A loop's variable, counted from the outermost loop.
    Local(usize),
    Field(Box<Node>, String),
    Has(Box<Node>, String),
    IsNull(Box<Node>),
    Not(Box<Node>),
    Negate(Box<Node>),
    Size(Box<Node>),
    Matches(Box<Node>, Regex),
    /// `in` a list that needn't be built, since none of its items can fail.
    InLiterals(Box<Node>, Vec<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Choose(Box<[Node; 3]>),
    Binary(Binary, Box<[Node; 2]>),
    /// The range, then the body.
    Loop(Loop, Box<[Node; 2]>),
    Library(Call, Vec<Node>),
}

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Equals,
    Compare(fn(Ordering) -> bool),
    Calculate(Arithmetic),
    In,
    Index,
    Text(fn(&str, &str) -> bool),
    Place(places::Test),
}

#[derive(Clone, Copy)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
}

pub(super) fn compile(written: &Located<String>, context: &Context) -> Result<Expression, Mistake> {
    let mut compiler = Compiler {
        source: context.source,
        place: written.place,
        locals: Vec::new(),
        read: Vec::new(),
        warnings: &context.warnings,
    };
    if written.len() > MAX_LEN {
        return Err(compiler.mistake(format!("an expression is at most {MAX_LEN} bytes")));
    }
    // With no macros, `all` and `has` arrive as the calls that were written.
    let parser = cel::Env::default()
        .with_optional_support(false)
        .parser()
        .max_recursion_depth(32);
    let tree = parser.parse(written).map_err(|errors| {
        let cause = errors
            .errors
            .first()
            .map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
        compiler.mistake(format!(
            "this is not valid CEL{}",
            cause.unwrap_or_default()
        ))
    })?;
    let root = compiler.node(&tree)?;
    arithmetic::check(&root).map_err(|message| compiler.mistake(message))?;
    if compiler.read.contains(&Fact::Annotations) {
        context.reads_annotations.set(true);
    }
    let mut expression = Expression {
        text: written.value.clone(),
        root,
        reads_arguments: compiler.read.contains(&Fact::Arguments),
        trusts_any_issuer: CALLER.iter().any(|(_, fact)| compiler.read.contains(fact))
            && !compiler.read.contains(&Fact::Issuer),
        without_arguments: None,
    };
    if compiler.read.iter().all(|fact| *fact == Fact::Arguments) {
        expression.without_arguments = Some(expression.holds(&Facts::sample()));
    }
    Ok(expression)
}

struct Compiler<'a> {
    source: Source<'a>,
    place: Place,
    warnings: &'a RefCell<BTreeSet<Warning>>,
    locals: Vec<&'a str>,
    read: Vec<Fact>,
}

impl<'a> Compiler<'a> {
    /// Tries each subexpression on a sample caller, so that an error that every call would hit is
    /// found at load.
    fn node(&mut self, tree: &'a IdedExpr) -> Result<Node, Mistake> {
        let node = self.translate(&tree.expr)?;
        let constant =
            matches!(&node, Node::Library(_, operands) if matches!(operands[..], [Node::Text(_)]));
        let tried = Evaluator::new(&Facts::sample())
            .within_loops(self.locals.len())
            .evaluate(&node)
            .map(drop);
        match tried {
            Err(EvaluationError::Mistyped(message)) => Err(self.mistake(message)),
            Err(EvaluationError::Failed(message)) if constant || message == REPEATED_KEY => {
                Err(self.mistake(message))
            }
            _ => Ok(node),
        }
    }

    fn translate(&mut self, tree: &'a Expr) -> Result<Node, Mistake> {
        Ok(match tree {
            Expr::Literal(LiteralValue::Null) => Node::Null,
            Expr::Literal(LiteralValue::Boolean(truth)) => Node::Bool(*truth.inner()),
            Expr::Literal(LiteralValue::Int(int)) => Node::Number(Number::Int(*int.inner())),
            Expr::Literal(LiteralValue::UInt(uint)) => Node::Number(Number::Uint(*uint.inner())),
            Expr::Literal(LiteralValue::Double(real)) => {
                Node::Number(Number::Double(*real.inner()))
            }
            Expr::Literal(LiteralValue::String(text)) => Node::Text(text.inner().to_owned()),
            Expr::List(list) => Node::List(self.nodes(&list.elements)?),
            Expr::Map(map) => {
                let pairs = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok((self.node(&entry.key)?, self.node(&entry.value)?))
                    }
                    EntryExpr::StructField(_) => Err(self.mistake("a policy has no message types")),
                });
                Node::Map(pairs.collect::<Result<_, _>>()?)
            }
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => match self.fact(&select.operand.expr, &select.field)? {
                Some(fact) => self.read(fact),
                None => Node::Field(self.boxed(&select.operand)?, select.field.clone()),
            },
            Expr::Call(call) => self.call(call)?,
            _ => return Err(self.mistake("a policy has no bytes or message types")),
        })
    }

    fn variable(&mut self, name: &str) -> Result<Node, Mistake> {
        if let Some(depth) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Node::Local(depth));
        }
        match name {
            "args" => Ok(self.read(Fact::Arguments)),
            "now" => Ok(Node::Library(
                Call::new("timestamp", false, 1),
                vec![self.read(Fact::Seconds)],
            )),
            "caller" | "tool" => {
                Err(self.mistake(format!("name a field of `{name}`, as in `caller.subject`")))
            }
            _ => {
                let known = ["args", "caller", "now", "tool"]
                    .into_iter()
                    .chain(self.locals.iter().copied());
                Err(self
                    .mistake(format!("unknown variable `{name}`"))
                    .suggest(name, known))
            }
        }
    }

    fn read(&mut self, fact: Fact) -> Node {
        self.read.push(fact);
        Node::Fact(fact)
    }

    /// Resolves `caller.FIELD` and `tool.FIELD`.
    fn fact(&self, operand: &Expr, field: &str) -> Result<Option<Fact>, Mistake> {
        let (owner, fields) = match operand {
            Expr::Ident(name) if self.locals.contains(&name.as_str()) => return Ok(None),
            Expr::Ident(name) if name == "caller" => (name, &CALLER[..]),
            Expr::Ident(name) if name == "tool" => (name, &TOOL[..]),
            _ => return Ok(None),
        };
        look_up(fields, field).map(Some).ok_or_else(|| {
            self.mistake(format!("`{owner}` has no field `{field}`"))
                .suggest(field, names(fields))
        })
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node, Mistake> {
        let name = call.func_name.as_str();
        let operands: Vec<&IdedExpr> = call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect();
        let is_method = call.target.is_some();
        if !is_method
            && names(&LOOPS)
                .chain(names(&TEXT_TESTS))
                .any(|own| own == name)
        {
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
            ("matches", [text, pattern]) => {
                Node::Matches(self.boxed(text)?, self.regex(&pattern.expr)?)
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
        match self.translate(operand)? {
            Node::Field(owner, field) => Ok(Node::Has(owner, field)),
            fact @ Node::Fact(_) if matches!(operand, Expr::Select(_)) => {
                Ok(Node::Not(Box::new(Node::IsNull(Box::new(fact)))))
            }
            _ => Err(self.mistake("`has` takes a field, as in `has(args.force)`")),
        }
    }

    fn regex(&self, pattern: &Expr) -> Result<Regex, Mistake> {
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
        re2::compile(pattern.inner()).map_err(|cause| {
            self.mistake("this is not a regular expression in RE2's syntax")
                .help(cause)
        })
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
        let own = names(&LOOPS)
            .chain(names(&TEXT_TESTS))
            .chain(["has", "matches", "size"]);
        let known: Vec<&str> = own.chain(library::names()).collect();
        if known.contains(&name) {
            return self.mistake(format!("`{name}` is not called with these operands"));
        }
        self.mistake(format!("unknown function `{name}`"))
            .suggest(name, known)
    }

    fn nodes(
        &mut self,
        trees: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Vec<Node>, Mistake> {
        trees.into_iter().map(|tree| self.node(tree)).collect()
    }

    fn pair(&mut self, a: &'a IdedExpr, b: &'a IdedExpr) -> Result<Box<[Node; 2]>, Mistake> {
        Ok(Box::new([self.node(a)?, self.node(b)?]))
    }

    fn boxed(&mut self, tree: &'a IdedExpr) -> Result<Box<Node>, Mistake> {
        self.node(tree).map(Box::new)
    }

    fn mistake(&self, message: impl Into<String>) -> Mistake {
        self.source.mistake(self.place, message)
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

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| *value)
}

fn names<T>(table: &[(&'static str, T)]) -> impl Iterator<Item = &'static str> {
    table.iter().map(|(name, _)| *name)
}
