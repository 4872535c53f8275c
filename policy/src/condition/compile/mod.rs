//! From CEL text to a tree in which every name is resolved.

mod calls;
mod operators;
mod optional;

use std::cell::RefCell;
use std::collections::BTreeSet;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue};

use super::evaluate::{Evaluator, REPEATED_KEY};
use super::facts::{Fact, Facts};
use super::library::Call;
use super::number::Number;
use super::tree::Node;
use super::{EvaluationError, Expression, arithmetic};
use crate::document::Context;
use crate::lint::Warning;
use crate::yaml::{Located, Mistake, Place, Source};

const MAX_LEN: usize = 16 * 1024;

const CALLER: [(&str, Fact); 7] = [
    ("subject", Fact::Subject),
    ("issuer", Fact::Issuer),
    ("tenant", Fact::Tenant),
    ("client", Fact::Client),
    ("groups", Fact::Groups),
    ("scopes", Fact::Scopes),
    ("claims", Fact::Claims),
];
const TOOL: [(&str, Fact); 5] = [
    ("upstream", Fact::Upstream),
    ("name", Fact::Name),
    ("annotations", Fact::Annotations),
    ("readOnly", Fact::ReadOnly),
    ("destructive", Fact::Destructive),
];
const TYPES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];
const TIME_TYPES: [&str; 2] = ["google.protobuf.Duration", "google.protobuf.Timestamp"];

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
        .with_optional_support(true)
        .parser()
        .max_recursion_depth(32);
    let tree = parser.parse(written).map_err(|errors| {
        if let Some(operator) = operators::foreign(written) {
            return compiler.foreign(operator);
        }
        let cause = errors
            .errors
            .first()
            .map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
        compiler.mistake(format!(
            "this is not valid CEL{}",
            cause.unwrap_or_default()
        ))
    })?;
    let root = (compiler.node(&tree)).map_err(|mistake| match operators::foreign(written) {
        // `not (a)` parses, as a call.
        Some(operator @ (_, "!")) => compiler.foreign(operator),
        _ => mistake,
    })?;
    arithmetic::check(&root).map_err(|message| compiler.mistake(message))?;
    let annotations = [Fact::Annotations, Fact::ReadOnly, Fact::Destructive];
    if annotations.iter().any(|fact| compiler.read.contains(fact)) {
        context.reads_annotations.set(true);
    }
    if compiler.read.contains(&Fact::Claims) {
        context.reads_claims.set(true);
    }
    let mut expression = Expression {
        text: written.value.clone(),
        root,
        place: written.place,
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
            _ if optional::is_optional(tree) => {
                return Err(self
                    .mistake("this value is optional, so it can't be used as it is")
                    .help("follow it with `.orValue(default)`, `.hasValue()` or `.value()`"));
            }
            Expr::List(list) if !list.optional_indices.is_empty() => {
                return Err(self.mistake("a list has no optional items"));
            }
            Expr::List(list) => Node::List(self.nodes(&list.elements)?),
            Expr::Map(map) => {
                let pairs = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) if entry.optional => {
                        Err(self.mistake("an object has no optional members"))
                    }
                    EntryExpr::MapEntry(entry) => {
                        Ok((self.node(&entry.key)?, self.node(&entry.value)?))
                    }
                    EntryExpr::StructField(_) => Err(self.mistake("a policy has no message types")),
                });
                Node::Map(pairs.collect::<Result<_, _>>()?)
            }
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(_) if let Some(name) = time_type(tree) => Node::TypeName(name),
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
            _ if let Some(name) = TYPES.iter().find(|known| **known == name) => {
                Ok(Node::TypeName(name))
            }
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

    fn foreign(&self, (written, own): (&str, &str)) -> Mistake {
        self.mistake(format!(
            "this is not valid CEL: write `{own}` for `{written}`"
        ))
        .help(operators::HELP)
    }

    fn mistake(&self, message: impl Into<String>) -> Mistake {
        self.source.mistake(self.place, message)
    }
}

fn time_type(tree: &Expr) -> Option<&'static str> {
    fn spells(tree: &Expr, name: &str) -> bool {
        match (tree, name.rsplit_once('.')) {
            (Expr::Select(select), Some((owner, field))) => {
                select.field == field && spells(&select.operand.expr, owner)
            }
            (Expr::Ident(ident), None) => ident == name,
            _ => false,
        }
    }
    TIME_TYPES.into_iter().find(|name| spells(tree, name))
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
