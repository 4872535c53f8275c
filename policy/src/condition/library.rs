//! The functions that the `cel` crate supplies: conversions, times and a few on strings.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr};
use cel::{Context, Env, ExecutionError};

use super::number::Number;
use super::value::Value;
use super::{Budget, EvaluationError};

const CONVERSIONS: [&str; 5] = ["double", "duration", "int", "string", "timestamp"];
const ON_STRINGS: [&str; 3] = ["lowerAscii", "trim", "upperAscii"];
/// Methods on timestamps. Each also accepts a time zone.
const ON_TIMES: [&str; 9] = [
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getFullYear",
    "getHours",
    "getMinutes",
    "getMonth",
    "getSeconds",
];
const OPERANDS: [&str; 2] = ["a", "b"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    #[expect(clippy::expect_used, reason = "fails only if added twice")]
    env.add_extension(cel::extensions::strings)
        .expect("the extension is new to this environment");
    Arc::new(env)
});

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    CONVERSIONS
        .into_iter()
        .chain(ON_STRINGS)
        .chain(ON_TIMES)
        .chain(["split"])
}

/// `operands` counts a method's receiver.
pub(super) fn has(name: &str, method: bool, operands: usize) -> bool {
    match (method, operands) {
        (false, 1) => CONVERSIONS.contains(&name),
        (true, 1) => ON_STRINGS.contains(&name) || ON_TIMES.contains(&name),
        (true, 2) => name == "split" || ON_TIMES.contains(&name),
        _ => false,
    }
}

/// A call of a library function, whose operands are variables that each evaluation fills in.
pub(super) struct Call(Box<IdedExpr>);

impl Call {
    pub(super) fn new(name: &str, method: bool, operands: usize) -> Self {
        let tree = |expr| IdedExpr { id: 0, expr };
        let mut operands = OPERANDS
            .iter()
            .take(operands)
            .map(|&name| tree(Expr::Ident(name.into())));
        let target = method.then(|| operands.next()).flatten().map(Box::new);
        let call = CallExpr {
            func_name: name.into(),
            target,
            args: operands.collect(),
        };
        Self(Box::new(tree(Expr::Call(call))))
    }

    pub(super) fn apply<'a>(
        &self,
        operands: &[Value],
        budget: &mut Budget,
    ) -> Result<Value<'a>, EvaluationError> {
        budget.spend(16)?;
        let mut context = Context::with_env(ENV.clone());
        for (name, operand) in OPERANDS.into_iter().zip(operands) {
            let operand = match operand {
                Value::Bool(truth) => cel::Value::Bool(*truth),
                Value::Number(Number::Whole(whole)) if let Ok(int) = i64::try_from(*whole) => {
                    cel::Value::Int(int)
                }
                Value::Number(number) => cel::Value::Float(number.real()),
                Value::Text(text) => {
                    // `split` can make a value of every byte.
                    budget.spend(text.len())?;
                    cel::Value::String(Arc::new(text.to_string()))
                }
                Value::Time(time) => (**time).clone(),
                other => return Err(other.is_not("a string, a number or a time")),
            };
            context.add_variable_from_value(name, operand);
        }
        result(context.resolve(&self.0))
    }
}

pub(super) fn result<'a>(result: cel::ResolveResult) -> Result<Value<'a>, EvaluationError> {
    match result {
        Ok(value) => Ok(adopt(&value)),
        Err(error @ ExecutionError::NoSuchOverload(_)) => {
            Err(EvaluationError::Mistyped(error.to_string()))
        }
        // The library's own message quotes the operand, which may be a secret.
        Err(ExecutionError::FunctionError { function, .. }) => Err(EvaluationError::Failed(
            format!("`{function}` can't take this value"),
        )),
        Err(_) => Err(EvaluationError::Failed(
            "a value is out of range or of the wrong form".into(),
        )),
    }
}

fn adopt<'a>(value: &cel::Value) -> Value<'a> {
    match value {
        cel::Value::Bool(truth) => Value::Bool(*truth),
        cel::Value::Int(int) => Value::Number(Number::Whole((*int).into())),
        cel::Value::Float(real) => Value::Number(Number::Real(*real)),
        cel::Value::String(text) => Value::text(text.to_string()),
        cel::Value::List(items) => Value::List(items.iter().map(adopt).collect()),
        time => Value::Time(Rc::new(time.clone())),
    }
}
