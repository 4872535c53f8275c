//! Operators of other languages, in an expression that doesn't compile.

use regex::Regex;

pub(super) const HELP: &str = "CEL has `&&` for and, `||` for or, `!` for not, and `==` and `!=`";

#[rustfmt::skip]
const FOREIGN: [(&str, &str); 9] = [
    ("and", "&&"), ("&", "&&"), ("or", "||"), ("|", "||"), ("not", "!"), ("=", "=="), ("===", "=="),
    ("<>", "!="), ("!==", "!="),
];

/// Comments, strings and members are tokens so that nothing is found within them.
const TOKEN: &str = r#"(?sx)
    //[^\n]*
    | [rR] (?: """.*?""" | '''.*?''' | "[^"]*" | '[^']*' )
    | """(?:\\.|[^\\])*?""" | '''(?:\\.|[^\\])*?'''
    | "(?:\\.|[^\\"])*"? | '(?:\\.|[^\\'])*'?
    | (?:\.\??\s*)? \w+
    | [=!<>&|]+
"#;

/// The first such operator as it is written, and CEL's own.
pub(super) fn foreign(expression: &str) -> Option<(&str, &'static str)> {
    let tokens = Regex::new(TOKEN).ok()?;
    tokens.find_iter(expression).find_map(|token| {
        let written = token.as_str();
        let (_, own) = (FOREIGN.iter()).find(|(other, _)| other.eq_ignore_ascii_case(written))?;
        Some((written, *own))
    })
}
