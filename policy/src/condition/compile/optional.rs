//! Compiling optional selection: `args.?x`, `args[?"x"]`, and what follows them.

use cel::common::ast::{Expr, IdedExpr, LiteralValue, operators as op};

use super::Compiler;
use crate::condition::tree::{Node, Optional};
use crate::yaml::Mistake;

/// Every selection after an optional one is optional too.
pub(super) fn is_optional(tree: &Expr) -> bool {
    match tree {
        Expr::Select(select) => is_optional(&select.operand.expr),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (op::OPT_SELECT | op::OPT_INDEX, _) => true,
            ("or", [_]) => call.target.is_some(),
            (op::INDEX, [owner, _]) => is_optional(&owner.expr),
            _ => false,
        },
        _ => false,
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn optional(&mut self, tree: &'a Expr) -> Result<Optional, Mistake> {
        match tree {
            _ if !is_optional(tree) => {}
            Expr::Select(select) => {
                return self.member(&select.operand, Node::Text(select.field.clone()));
            }
            Expr::Call(call) => match (&call.target, &call.args[..]) {
                (Some(first), [second]) => {
                    let both = [self.optional(&first.expr)?, self.optional(&second.expr)?];
                    return Ok(Optional::Or(Box::new(both)));
                }
                (None, [owner, key]) => {
                    if let Expr::Literal(LiteralValue::String(field)) = &key.expr
                        && let Some(fact) = self.fact(&owner.expr, field.inner())?
                    {
                        return Ok(Optional::Fact(self.read(fact)));
                    }
                    let key = self.node(key)?;
                    return self.member(owner, key);
                }
                _ => {}
            },
            _ => {}
        }
        Err(self.mistake("this needs an optional value, as in `args.?force.orValue(false)`"))
    }

    fn member(&mut self, owner: &'a IdedExpr, key: Node) -> Result<Optional, Mistake> {
        Ok(match is_optional(&owner.expr) {
            true => Optional::Chained(self.optional(&owner.expr)?.into(), key),
            false => Optional::Member(self.node(owner)?, key),
        })
    }
}
