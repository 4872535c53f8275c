//! Parsing SQL with `sqlparser`, within the step budget and on a stack that is large enough.

use std::any::TypeId;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sqlparser::ast::{DataType, Expr, Statement};
use sqlparser::dialect::{
    Dialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect, Precedence, SQLiteDialect,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::condition::{Budget, EvaluationError};

const DIALECTS: [&dyn Dialect; 4] = [
    &PostgreSqlDialect {},
    &MySqlDialect {},
    &SQLiteDialect {},
    &MsSqlDialect {},
];
/// The parser counts most of its own recursion against this.
const MAX_DEPTH: usize = 64;
/// It doesn't count a chain such as `1 + 1 + …`, whose tree is copied and dropped by recursion.
/// A link is a token that can deepen the tree.
const MAX_LINKS: usize = 8192;
/// For a debug build, whose frames are the largest. Only the pages that are used take memory.
const STACK_PER_LEVEL: usize = 256 << 10;
const STACK_PER_LINK: usize = 16 << 10;
const STEPS_PER_OPERAND: usize = 16;

pub(super) fn is_one_query(text: &str, budget: &mut Budget) -> Result<bool, EvaluationError> {
    for dialect in DIALECTS {
        budget.spend(text.len())?;
        if let Ok(tokens) = Tokenizer::new(dialect, text).tokenize_with_location()
            && parses_as_query(dialect, tokens, budget)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parses_as_query(
    dialect: &'static dyn Dialect,
    tokens: Vec<TokenWithSpan>,
    budget: &mut Budget,
) -> Result<bool, EvaluationError> {
    let (mut links, mut depth, mut longest) = (0, 0_usize, 0);
    for TokenWithSpan { token, .. } in &tokens {
        match token {
            Token::Whitespace(_) | Token::Comma => continue,
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::RParen => depth = depth.saturating_sub(1),
            Token::LParen if depth == MAX_DEPTH => return Ok(false),
            other => {
                links += 1;
                depth += usize::from(*other == Token::LParen);
            }
        }
        longest = longest.max(token.to_string().len());
    }
    if links > MAX_LINKS {
        return Err(EvaluationError::Exhausted);
    }
    let metered = Metered {
        dialect,
        left: Cell::new(budget.0),
        // The parser copies a token each time that it reads it.
        steps_per_operand: STEPS_PER_OPERAND + longest / 1024,
    };
    let stack = links.clamp(8, MAX_DEPTH) * STACK_PER_LEVEL + links * STACK_PER_LINK;
    let parse = || {
        let mut parser = Parser::new(&metered)
            .with_recursion_limit(MAX_DEPTH)
            .with_tokens_with_locations(tokens);
        let is_query = parser.parse_statement().is_ok_and(|it| is_query(&it));
        while parser.consume_token(&Token::SemiColon) {}
        is_query && parser.peek_token_ref().token == Token::EOF
    };
    // `stacker` panics if it gets no memory, and the parser has assertions of its own.
    let is_query = catch_unwind(AssertUnwindSafe(|| {
        stacker::maybe_grow(stack, stack, parse)
    }))
    .map_err(|_| EvaluationError::Failed("the SQL parser failed".into()))?;
    budget.0 = metered.left.get();
    budget.spend(1).map(|()| is_query)
}

/// What a query may not hold at any depth is left to `writes`.
fn is_query(statement: &Statement) -> bool {
    match statement {
        Statement::Explain { statement, .. } => matches!(**statement, Statement::Query(_)),
        other => matches!(
            other,
            Statement::Query(_)
                | Statement::ExplainTable { .. }
                | Statement::ShowCharset { .. }
                | Statement::ShowCollation { .. }
                | Statement::ShowColumns { .. }
                | Statement::ShowCreate { .. }
                | Statement::ShowDatabases { .. }
                | Statement::ShowProcessList { .. }
                | Statement::ShowSchemas { .. }
                | Statement::ShowStatus { .. }
                | Statement::ShowTables { .. }
                | Statement::ShowVariable { .. }
                | Statement::ShowVariables { .. }
        ),
    }
}

/// A dialect that stops the parser when the steps run out. The parser backtracks, so its time is
/// not bounded by the length of the text.
#[derive(Debug)]
struct Metered {
    dialect: &'static dyn Dialect,
    left: Cell<usize>,
    steps_per_operand: usize,
}

impl Metered {
    fn spend(&self, steps: usize) -> Result<(), ParserError> {
        self.left.set(self.left.get().saturating_sub(steps));
        match self.left.get() {
            // The one error after which the parser tries nothing else.
            0 => Err(ParserError::RecursionLimitExceeded),
            _ => Ok(()),
        }
    }
}

/// `sqlparser::derive_dialect!` would write these, but it reads whichever version of the crate's
/// source it finds in Cargo's cache. Only the methods that bear on parsing a query are needed.
macro_rules! delegate {
    ($($flag:ident)*) => {
        delegate! { ; $($flag() -> bool;)* }
    };
    (; $($method:ident($($name:ident: $kind:ty),*) -> $result:ty;)*) => {
        $(fn $method(&self, $($name: $kind),*) -> $result { self.dialect.$method($($name),*) })*
    };
}

impl Dialect for Metered {
    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.spend(self.steps_per_operand).err().map(Err)
    }

    /// A dialect's own operator copies its left side, which may be all that came before.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let parsed = self.dialect.parse_infix(parser, left, precedence)?;
        Some(self.spend(parser.index()).and(parsed))
    }

    delegate! { ;
        dialect() -> TypeId;
        between_low_bound_precedence() -> u8;
        get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        is_column_alias(word: &Keyword, parser: &mut Parser) -> bool;
        is_custom_type_typed_string(word: Keyword, qualified: bool) -> bool;
        is_identifier_part(c: char) -> bool;
        is_identifier_start(c: char) -> bool;
        is_interval_qualifier(word: Keyword) -> bool;
        is_reserved_for_identifier(word: Keyword) -> bool;
        is_select_item_alias(explicit: bool, word: &Keyword, parser: &mut Parser) -> bool;
        is_table_alias(word: &Keyword, parser: &mut Parser) -> bool;
        is_table_factor(word: &Keyword, parser: &mut Parser) -> bool;
        is_table_factor_alias(explicit: bool, word: &Keyword, parser: &mut Parser) -> bool;
        parse_data_type(parser: &mut Parser) -> Option<Result<DataType, ParserError>>;
        prec_value(precedence: Precedence) -> u8;
        supports_string_literal_column_alias(explicit: bool) -> bool;
        supports_string_literal_table_alias(explicit: bool) -> bool;
    }

    delegate! {
        allow_extract_custom allow_extract_single_quotes convert_type_before_value
        require_interval_qualifier supports_aliased_function_args
        supports_array_typedef_with_brackets supports_binary_kw_as_cast
        supports_bitwise_shift_operators supports_comma_join_constraint
        supports_comma_separated_trim supports_comparison_in_between_low_bound
        supports_cross_join_constraint supports_cte_materialization
        supports_data_type_signed_suffix supports_double_ampersand_operator
        supports_double_eq_assignment supports_empty_projections supports_eq_alias_assignment
        supports_explain_with_utility_options supports_filter_during_aggregation
        supports_geometric_types supports_group_by_expr supports_group_by_with_modifier
        supports_in_empty_list supports_in_table_expression supports_indexed_by
        supports_interval_options supports_is_operator supports_limit_comma supports_match_against
        supports_named_fn_args_with_assignment_operator supports_named_fn_args_with_colon_operator
        supports_named_fn_args_with_expr_name supports_notnull_operator
        supports_object_name_double_dot_notation supports_order_by_using_operator
        supports_parens_around_table_factor supports_select_modifiers
        supports_string_literal_concatenation supports_table_hints
        supports_table_inheritance_markers supports_table_partitions supports_table_versioning
        supports_tilde_like_match_operator supports_try_convert supports_xml_expressions
    }
}
