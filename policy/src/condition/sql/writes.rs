//! The words that make a query more than a read, wherever in it they stand.

use super::lexer::{Dialect, Family, Token, starts_with};

#[rustfmt::skip]
const READS: &[&str] = &[
    "select", "with", "values", "table", "explain", "describe", "desc", "show",
];

/// Writes that a query or an `EXPLAIN` can hold, and SQL Server's locking hints.
#[rustfmt::skip]
const WRITES: &[&str] = &[
    "insert", "update", "delete", "merge", "into", "create", "execute", "declare", "pragma",
    "updlock", "xlock", "holdlock", "tablock", "tablockx",
];

const WRITING_PAIRS: [[&str; 2]; 5] = [
    ["for", "share"],
    ["key", "share"],
    ["in", "share"],
    ["next", "value"],
    ["refresh", "materialized"],
];

/// Functions of the databases and of their bundled extensions that write, change a setting, take a
/// lock, or run SQL that is given as a string. PostgreSQL calls one with no parentheses too, as in
/// `(name).nextval`.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    // PostgreSQL
    "nextval", "setval", "set_config", "setseed", "pg_notify", "pg_terminate_backend",
    "pg_cancel_backend", "pg_reload_conf", "pg_switch_wal", "pg_promote", "pg_logical_emit_message",
    "pg_start_backup", "pg_stop_backup", "pg_export_snapshot", "pg_import_system_collations",
    "pg_nextoid", "pg_extension_config_dump", "pg_stop_making_pinned_objects",
    "pg_replication_origin_advance", "pg_replication_origin_create", "pg_replication_origin_drop",
    "pg_replication_origin_session_reset", "pg_replication_origin_session_setup",
    "pg_replication_slot_advance", "pg_sync_replication_slots", "pg_log_backend_memory_contexts",
    "pg_log_standby_snapshot", "brin_desummarize_range", "gin_clean_pending_list", "cursor_to_xml",
    "lo_create", "lo_creat", "lo_import", "lo_export", "lo_unlink", "lo_put", "lo_from_bytea",
    "lo_truncate", "lo_truncate64", "lowrite", "ts_stat", "ts_rewrite",
    // Its extensions
    "pg_file_write", "pg_file_rename", "pg_file_unlink", "pg_file_sync", "pg_stat_statements_reset",
    "pg_truncate_visibility_map", "pg_prewarm", "bt_index_parent_check", "set_limit", "isn_weak",
    "crosstab2", "crosstab3", "crosstab4", "connectby", "xpath_table",
    // MySQL
    "get_lock", "release_lock", "release_all_locks",
    // SQLite. Its other `pragma_` tables take no value to set.
    "pragma_optimize", "load_extension", "writefile", "fts3_tokenizer", "sqlite_log",
    // SQL Server
    "openquery", "openrowset", "opendatasource",
];

#[rustfmt::skip]
const FUNCTION_FAMILIES: &[&str] = &[
    "dblink", "query_to_xml", "pg_advisory_", "pg_try_advisory_", "pg_stat_reset", "pg_create_",
    "pg_drop_", "pg_copy_", "pg_clear_", "pg_restore_", "pg_backup_", "pg_wal_replay_",
    "pg_rotate_logfile", "pg_replication_origin_xact_", "pg_logical_slot_get_", "binary_upgrade_",
    "brin_summarize_", "heap_force_", "pg_buffercache_evict", "autoprewarm_",
    "postgres_fdw_disconnect",
];

/// Such functions whose names are ordinary ones for a column. They count only before a `(`.
const CALLS: &[&str] = &["optimize", "edit", "eval", "crosstab"];

/// SQL Server needs no `;` before a statement, so `SELECT 1 SHUTDOWN` is two of them.
#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "add", "alter", "backup", "begin", "bulk", "checkpoint", "close", "commit", "conversation",
    "dbcc", "deallocate", "deny", "drop", "dump", "exec", "go", "goto", "grant", "if", "kill", "load",
    "open", "raiserror", "reconfigure", "restore", "revert", "revoke", "rollback", "save", "set",
    "setuser", "shutdown", "trigger", "truncate", "updatetext", "use", "waitfor", "while",
    "writetext",
];

/// No statement ends with one of these.
#[rustfmt::skip]
const BEFORE_OPERAND: &[&str] = &[
    "select", "distinct", "from", "join", "where", "on", "by", "having", "and", "or", "not", "as",
    "between", "case", "when", "then", "else", "like",
];

pub(super) fn only_reads(tokens: &[Token], dialect: &Dialect) -> bool {
    let mut tokens = tokens;
    while let [statement @ .., Token::Sign(';')] = tokens {
        tokens = statement;
    }
    let starts_as_read = match tokens.iter().find(|token| **token != Token::Sign('(')) {
        Some(Token::Word(word)) => is_in(READS, word),
        // SQL Server runs the procedure of that name.
        Some(Token::Name(_)) => false,
        // Such as another dialect's comment, which this one fails on.
        _ => true,
    };
    if let [
        Token::Word(show),
        Token::Word(create),
        Token::Word(kind),
        name @ ..,
    ] = tokens
        && is_in(&["show"], show)
        && is_in(&["create"], create)
        && is_in(&["table", "view"], kind)
        && !name.contains(&Token::Sign('('))
    {
        tokens = name;
    }
    starts_as_read
        && !tokens.iter().any(writes)
        && !tokens.windows(2).any(is_writing_pair)
        && (dialect.family != Family::SqlServer || !starts_another_statement(tokens))
}

fn writes(token: &Token) -> bool {
    match *token {
        Token::Word(word) => is_in(WRITES, word) || is_writing_function(word),
        Token::Name(name) => is_writing_function(name),
        Token::Number(number) => {
            (number.split('.')).any(|part| ends_with_a_write(part) || is_writing_function(part))
        }
        Token::Text { .. } => false,
        Token::Sign(sign) => sign == ';',
    }
}

fn ends_with_a_write(joined: &str) -> bool {
    let mut words = [WRITES, STATEMENTS, &["for", "next"]].into_iter().flatten();
    let ends_with = |word: &&str| {
        let end = joined.get(joined.len().saturating_sub(word.len())..);
        end.is_some_and(|end| end.eq_ignore_ascii_case(word))
    };
    joined.ends_with(char::is_alphabetic) && words.any(ends_with)
}

fn is_writing_pair(pair: &[Token]) -> bool {
    match pair {
        [Token::Word(a), Token::Word(b)] => (WRITING_PAIRS.iter())
            .any(|[x, y]| a.eq_ignore_ascii_case(x) && b.eq_ignore_ascii_case(y)),
        [Token::Word(name) | Token::Name(name), Token::Sign('(')] => is_in(CALLS, name),
        _ => false,
    }
}

fn is_writing_function(name: &str) -> bool {
    is_in(FUNCTIONS, name) || (FUNCTION_FAMILIES.iter()).any(|family| starts_with(name, family))
}

/// Other databases allow columns such as `open` and `close`, so these words count only where the
/// query could have ended.
fn starts_another_statement(tokens: &[Token]) -> bool {
    let (mut depth, mut could_end, mut previous) = (0_usize, false, None);
    for (at, token) in tokens.iter().enumerate() {
        could_end = match *token {
            Token::Word(word) => {
                // MySQL's `USE INDEX`.
                let is_hint = is_in(&["use"], word)
                    && matches!(tokens.get(at + 1), Some(Token::Word(next)) if is_in(&["index", "key"], next));
                if could_end && depth == 0 && is_in(STATEMENTS, word) && !is_hint {
                    return true;
                }
                // `#from` and `a@on` are names.
                let may_be_joined =
                    matches!(previous, Some(Token::Sign(sign)) if !"()*".contains(sign));
                may_be_joined || !is_in(BEFORE_OPERAND, word)
            }
            Token::Sign('(') => {
                depth += 1;
                false
            }
            Token::Sign(')') => {
                depth = depth.saturating_sub(1);
                true
            }
            // All columns, or a product.
            Token::Sign('*') => !could_end || previous == Some(Token::Sign('.')),
            // `1e+` is a whole number, and so is `$-`.
            Token::Sign('+' | '-') => match previous {
                Some(Token::Number(number)) => number.ends_with(['e', 'E']),
                Some(Token::Sign(sign)) => sign != ')' && could_end,
                _ => false,
            },
            Token::Sign(sign) => !",=<>/".contains(sign),
            Token::Name(_) | Token::Number(_) | Token::Text { .. } => true,
        };
        previous = Some(*token);
    }
    false
}

fn is_in(list: &[&str], word: &str) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}
