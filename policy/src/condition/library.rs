//! The functions that the `cel` crate supplies: conversions, times and a few on strings.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr};
use cel::{Context, Env, ExecutionError};

use super::number::{Number, too_many_digits};
use super::value::Value;
use super::{Budget, EvaluationError, time};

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
    CONVERSIONS.into_iter().chain(ON_STRINGS).chain(ON_TIMES)
}

/// The function's name, if it can be called this way. `operands` counts a method's receiver.
pub(super) fn find(name: &str, method: bool, operands: usize) -> Option<&'static str> {
    let fits = match (method, operands) {
        (false, 1) => CONVERSIONS.contains(&name),
        (true, 1) => ON_STRINGS.contains(&name) || ON_TIMES.contains(&name),
        (true, 2) => ON_TIMES.contains(&name),
        _ => false,
    };
    names().find(|known| fits && *known == name)
}

/// A call of a library function, whose operands are variables that each evaluation fills in.
pub(super) struct Call {
    pub(super) name: &'static str,
    tree: Box<IdedExpr>,
}

impl Call {
    pub(super) fn new(name: &'static str, method: bool, operands: usize) -> Self {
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
        Self {
            name,
            tree: Box::new(tree(Expr::Call(call))),
        }
    }

    pub(super) fn gives_int(&self) -> bool {
        self.name == "int" || ON_TIMES.contains(&self.name)
    }

    pub(super) fn apply<'a>(
        &self,
        operands: &[Value],
        budget: &mut Budget,
    ) -> Result<Value<'a>, EvaluationError> {
        budget.spend(16)?;
        for operand in operands {
            if let Value::Text(text) = operand {
                budget.spend(text.len())?;
            }
        }
        let read = |time: Option<cel::Value>, form: &str| {
            time.as_ref()
                .map(adopt)
                .ok_or_else(|| EvaluationError::Failed(format!("`{}` takes {form}", self.name)))
        };
        match (self.name, operands) {
            ("duration", [Value::Text(text)]) => read(
                time::duration(text),
                "text such as `1h30m`, with no spaces, no unit above `h` and at most 292 years",
            ),
            ("timestamp", [Value::Text(text)]) => {
                read(time::timestamp(text), "text such as `2030-01-31T09:00:00Z`")
            }
            ("timestamp", [Value::Number(Number::Whole(_) | Number::Double(_))]) => Err(
                EvaluationError::Mistyped("`timestamp` takes no double: wrap it in `int()`".into()),
            ),
            (_, [Value::Time(at), Value::Text(zone)]) if !time::knows_offset(at, zone) => Err(
                EvaluationError::Failed("a time zone's rules are known only until 2100".into()),
            ),
            _ => {
                let mut context = Context::with_env(ENV.clone());
                for (name, operand) in OPERANDS.into_iter().zip(operands) {
                    context.add_variable_from_value(name, self.operand(operand)?);
                }
                result(context.resolve(&self.tree))
            }
        }
    }

    fn operand(&self, operand: &Value) -> Result<cel::Value, EvaluationError> {
        Ok(match operand {
            Value::Bool(truth) => cel::Value::Bool(*truth),
            Value::Number(Number::Int(int)) => cel::Value::Int(*int),
            Value::Number(Number::Uint(uint)) => cel::Value::UInt(*uint),
            Value::Number(number @ Number::Whole(whole)) => match self.name {
                // CEL leaves a double's text open. An id keeps its digits, as stored keys need.
                "string" => cel::Value::String(Arc::new(whole.to_string())),
                "int" if number.real() as i128 != *whole => return Err(too_many_digits()),
                _ => cel::Value::Float(number.real()),
            },
            Value::Number(Number::Rounded(_)) if self.name == "string" => {
                return Err(too_many_digits());
            }
            Value::Number(number) => cel::Value::Float(number.real()),
            Value::Text(text) => cel::Value::String(Arc::new(text.to_string())),
            Value::Time(time) => (**time).clone(),
            other => return Err(other.is_not("a string, a number or a time")),
        })
    }
}

pub(super) fn result<'a>(result: cel::ResolveResult) -> Result<Value<'a>, EvaluationError> {
    match result {
        Ok(value) if is_in_range(&value) => Ok(adopt(&value)),
        Err(error @ ExecutionError::NoSuchOverload(_)) => {
            Err(EvaluationError::Mistyped(error.to_string()))
        }
        // The library's own message quotes the operand, which may be a secret.
        Err(ExecutionError::FunctionError { function, .. }) => Err(EvaluationError::Failed(
            format!("`{function}` can't take this value"),
        )),
        _ => Err(EvaluationError::Failed(
            "a value is out of range or of the wrong form".into(),
        )),
    }
}

/// The crate reads `1e999` as infinity, and lets sums of times leave CEL's range.
fn is_in_range(value: &cel::Value) -> bool {
    match value {
        cel::Value::Float(real) => real.is_finite(),
        other => time::is_in_range(other),
    }
}

fn adopt<'a>(value: &cel::Value) -> Value<'a> {
    match value {
        cel::Value::Bool(truth) => Value::Bool(*truth),
        cel::Value::Int(int) => Value::Number(Number::Int(*int)),
        cel::Value::Float(real) => Value::Number(Number::Double(*real)),
        cel::Value::String(text) => Value::text(text.to_string()),
        time => Value::Time(Rc::new(time.clone())),
    }
}
