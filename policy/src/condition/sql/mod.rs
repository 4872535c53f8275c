//! `text.isReadOnlySql()`.
//!
//! A policy doesn't say which database gets the text, and databases disagree on where a string or
//! a comment ends. So the text has to pass two tests. One dialect's grammar has to take it for a
//! single query, and no dialect may find a write or a second statement outside its own strings and
//! comments.

mod grammar;
mod lexer;
mod writes;

use super::{Budget, EvaluationError};

pub(super) fn is_read_only(text: &str, budget: &mut Budget) -> Result<bool, EvaluationError> {
    budget.spend(text.len() * lexer::DIALECTS.len())?;
    let only_reads = |dialect: &lexer::Dialect| {
        (dialect.tokens(text)).is_some_and(|tokens| writes::only_reads(&tokens, dialect))
    };
    Ok(lexer::DIALECTS.iter().all(only_reads) && grammar::is_one_query(text, budget)?)
}
