use proptest::prelude::*;

use crate::{NO, YES, gives, gives_for, load, value_for};

const READ_ONLY: &str = "args.x.isReadOnlySql()";

#[test]
fn ordinary_queries_of_each_database_are_read_only() {
    let ids = Vec::from_iter((0..5000).map(|id| id.to_string())).join(", ");
    gives_for(
        READ_ONLY,
        YES,
        &[
            "select 1",
            "SELECT * FROM t WHERE action = 'delete; drop' AND b = 'it''s';\n",
            "-- don't delete\r\n/* update; */ SELECT 1; -- done",
            "--totals\nSELECT count(*), max(updated_at) FROM t GROUP BY a HAVING count(*) > 1",
            "(SELECT 1) UNION ALL (SELECT 2) ORDER BY 1",
            "VALUES (1, 'a')",
            "SELECT a, IF(b > 0, 'x', 'y'), a - IF(c, 1, 2) FROM t LEFT JOIN u USING (id) WHERE NOT EXISTS (SELECT 1 FROM v) ORDER BY a DESC NULLS LAST LIMIT 1 OFFSET 2",
            "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY a), substring(b FROM 1 FOR 2), c IS DISTINCT FROM d, jsonb_build_object('k', e) FROM generate_series(1, 9) AS s(a)",
            "SELECT json_extract(a, '$.b'), a->>'$.c', ifnull(d, 0) || 'x', e COLLATE NOCASE FROM t, json_each(t.a) WHERE f = ? AND g <> x'00'",
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9) SELECT * FROM n",
            "SELECT open, close - open, volume * close, t.update, \"insert\" FROM t ORDER BY close",
            "SELECT replace(a, 'x', ''), truncate(b, 2), 1e-5, 0x1F FROM t WHERE c LIKE 'a\\_b'",
            "SELECT CASE WHEN a THEN 1 ELSE 2 END, sum(b) OVER (PARTITION BY c ORDER BY d ROWS 1 PRECEDING) FROM t",
            "SELECT 名字 FROM 用户 WHERE 城市 = '上海'",
            &format!("SELECT * FROM t WHERE id IN ({ids})"),
            // PostgreSQL
            "SELECT DISTINCT ON (a) a::numeric(10, 2), b->>'k', c #> '{x}', d[1], $1 FROM t WHERE e ILIKE '%a%'",
            "SELECT count(*) FILTER (WHERE a = ANY(ARRAY['x', 'y'])), E'a\\n', $$it's$$ FROM t",
            "SELECT * FROM t, LATERAL unnest(a) WITH ORDINALITY u(v, n) WHERE at > now() - interval '1 day' AND b ~* 'x' AND c @> '{}'",
            "SELECT date_trunc('day', at AT TIME ZONE 'UTC'), extract(epoch FROM at), string_agg(a, ',' ORDER BY b) FROM t GROUP BY ROLLUP (1, 2) FETCH FIRST 5 ROWS ONLY",
            "WITH a AS MATERIALIZED (SELECT 1) SELECT * FROM a WHERE b LIKE 'x!%' ESCAPE '\\'",
            "EXPLAIN (ANALYZE, FORMAT JSON) SELECT 1",
            "SHOW search_path",
            // MySQL
            "SELECT `update`, `a b` FROM `db`.`t` USE INDEX (i) WHERE n = 'O\\'Brien' LIMIT 5, 10 # rest",
            "SELECT /*+ MAX_EXECUTION_TIME(9) */ GROUP_CONCAT(a ORDER BY b SEPARATOR ','), a DIV 2, @@version FROM t GROUP BY c WITH ROLLUP",
            "SELECT DATE_SUB(NOW(), INTERVAL 7 DAY), CAST(a AS UNSIGNED) FROM t WHERE MATCH (b) AGAINST ('x' IN BOOLEAN MODE) AND c REGEXP 'y'",
            "SHOW TABLES",
            "SHOW FULL COLUMNS FROM t",
            "SHOW INDEX FROM t",
            "SHOW CREATE TABLE t",
            "DESCRIBE t",
            // SQLite and SQL Server
            "SELECT [a b], [delete], strftime('%Y', at) FROM t WHERE c GLOB 'a*' AND d = :d AND e IS NOT 1",
            "SELECT name FROM pragma_table_info('t')",
            "EXPLAIN QUERY PLAN SELECT 1",
            "SELECT TOP 5 * FROM [dbo].[t] WITH (NOLOCK)",
        ],
    );
}

#[test]
fn a_write_a_lock_or_a_setting_is_not_read_only_at_any_depth() {
    gives_for(
        READ_ONLY,
        NO,
        &[
            "DELETE FROM t",
            "DROP TABLE t",
            "SELECT 1; SELECT 2",
            "SELECT 1; DROP TABLE t",
            "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
            "SELECT * FROM (WITH u AS (UPDATE t SET a = 1 RETURNING a) SELECT * FROM u) v",
            "WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a",
            "SELECT * INTO copy FROM t",
            "SELECT a FROM t INTO OUTFILE '/tmp/a'",
            "SELECT @a. INTO OUTFILE '/tmp/a'",
            "SELECT 1into copy",
            "SELECT * FROM (SELECT * FROM t FOR UPDATE) u",
            "SELECT * FROM t FOR/**/SHARE",
            "SELECT * FROM t LOCK IN SHARE MODE",
            "SELECT * FROM t WITH (UPDLOCK)",
            "EXPLAIN ANALYZE DELETE FROM t",
            "EXPLAIN (ANALYZE) CREATE TABLE u AS SELECT 1",
            "EXPLAIN ANALYZE EXECUTE p",
            "EXPLAIN PRAGMA foreign_keys = 0",
            "PRAGMA writable_schema = 1",
            "SET ROLE admin",
            "BEGIN",
            "CALL p()",
            "COPY t TO '/tmp/a'",
            "ATTACH 'a.db' AS a",
            "SELECT pg_catalog.\"setval\"('s', 1)",
            "SELECT * FROM dblink_exec('DROP TABLE t')",
            "SELECT NEXT VALUE FOR s",
        ],
    );
}

#[test]
fn a_statement_that_sql_server_would_run_with_no_semicolon_is_not_read_only() {
    gives_for(
        READ_ONLY,
        NO,
        &[
            "SELECT 1 DELETE FROM t",
            "SELECT 1DELETE FROM t",
            "SELECT 1.DELETE FROM t",
            "SELECT 1 SHUTDOWN",
            "SELECT 1e+SHUTDOWN",
            "SELECT * FROM t COMMIT",
            "SELECT * FROM t EXEC(a)",
            "SELECT 1 --x,\nSHUTDOWN",
            "SELECT 1 SELECT 2",
            "SELECT 1DELETE.t",
            "SELECT 1 #from SHUTDOWN",
            "SELECT 1 #a IF 1 = 0 SELECT 1 ELSE SHUTDOWN",
            "SHOW CREATE USER a",
        ],
    );
}

#[test]
fn a_write_that_one_database_takes_for_a_string_or_a_comment_is_not_read_only() {
    gives_for(
        READ_ONLY,
        NO,
        &[
            "SELECT 1 /*! INTO OUTFILE '/tmp/a' */",
            "SELECT 1 /*M!100100 , f() */",
            r"SELECT 'a\'; DROP TABLE t; --'",
            r"SELECT 'a\', '; DROP TABLE t; -- '",
            r#"SELECT "a\", "; DROP TABLE t; -- ""#,
            r#"SELECT "\", '\'' ; DROP TABLE t; -- '""#,
            r"SELECT '\', E'\'' ; DROP TABLE t; --'",
            "SELECT 1 # 2; DROP TABLE t",
            "SELECT 1 # '\n; DROP TABLE t; -- '",
            "SELECT 1 --1; DROP TABLE t",
            "SELECT 1 -- \r; DROP TABLE t",
            "SELECT 1 /* /* */ ; DROP TABLE t; -- */",
            "/* /* */ SELECT 1 -- */ VACUUM",
            "SELECT $$; DROP TABLE t; -- $$",
            "SELECT $a$'$a$; DROP TABLE t; --'",
            "SELECT a['] ; DROP TABLE t; --']",
            "SELECT [a; DROP TABLE t; --]",
            "SELECT `a; DROP TABLE t; --`",
            "SELECT f(@a(')); DROP TABLE t; --'))",
            "SELECT '\0'",
        ],
    );
}

#[test]
fn white_space_that_databases_disagree_on_passes_only_in_strings_and_comments() {
    for space in "\x01\x0b\x0c\x1f\x7f\u{85}\u{a0}\u{200b}\u{2028}\u{3000}\u{feff}".chars() {
        let outside = [format!("SELECT {space}1"), format!("SELECT a{space}b")];
        gives_for(READ_ONLY, NO, &outside);
        let inside = format!("SELECT '{space}' AS \"{space}\" /* {space} */ -- {space}");
        gives_for(READ_ONLY, YES, &[inside]);
    }
}

#[test]
fn a_string_that_continues_one_with_escapes_hides_no_statement() {
    for gap in ["\x0b\n", "\n\x0b", "\n", "\r", "\x0c\n", " -- a\n"] {
        let query = format!(r#"SELECT '\', E' || '{gap}' || "\''; DROP TABLE t; --""#);
        gives_for(READ_ONLY, NO, &[query]);
    }
    gives_for(READ_ONLY, YES, &["SELECT 'a'\n'b'"]);
}

#[test]
fn a_function_that_writes_is_not_read_only_however_its_name_is_spelled() {
    gives_for(
        READ_ONLY,
        NO,
        &[
            r#"SELECT U&"setva\006c"('s', 999)"#,
            r#"SELECT u&"setvaz006c" UESCAPE 'z' ('s', 999)"#,
            r#"SELECT ('s'::regclass).U&"nextva\006c""#,
            "SELECT ('s'::regclass).nextval",
            "SELECT $1.nextval",
            "SELECT * FROM 'pragma_optimize'",
            "SELECT * FROM main.'PRAGMA_optimize'(65538)",
            "SELECT [optimize] /**/ (f) FROM f",
        ],
    );
}

#[test]
fn built_in_functions_that_write_are_not_read_only_and_their_neighbours_are() {
    #[rustfmt::skip]
    let writing = [
        "pragma_optimize", "optimize", "fts3_tokenizer", "pg_replication_origin_create",
        "pg_clear_relation_stats", "pg_restore_attribute_stats", "pg_copy_physical_replication_slot",
        "pg_logical_slot_get_changes", "pg_backup_start", "pg_wal_replay_pause", "pg_file_write",
        "pg_import_system_collations", "brin_summarize_range", "gin_clean_pending_list",
        "heap_force_kill", "pg_stat_statements_reset", "crosstab", "release_lock",
    ];
    let calls = writing.map(|name| format!("SELECT * FROM {name}('a')"));
    gives_for(READ_ONLY, NO, &calls);
    gives_for(READ_ONLY, NO, &["SELECT * FROM pragma_optimize"]);
    gives_for(
        READ_ONLY,
        YES,
        &[
            "SELECT optimize, edit, eval FROM crosstab",
            "SELECT * FROM pg_replication_origin_status, pg_replication_slots, pg_file_settings",
            "SELECT pg_relation_size('t'), pg_is_wal_replay_paused() FROM pg_stat_statements",
            "SELECT * FROM pragma_index_list('t'), pragma_user_version",
        ],
    );
}

#[test]
fn a_string_may_end_with_a_backslash_unless_a_client_would_then_find_a_command() {
    gives_for(
        READ_ONLY,
        YES,
        &[
            r"SELECT * FROM t WHERE a like '%\_%' escape '\' or b like '%\_%' escape '\'",
            "SELECT * FROM t WHERE a LIKE '5\\%' ESCAPE '\\'\nOR b LIKE '6\\%' ESCAPE '\\'\nLIMIT 1;",
            r"SELECT * FROM t WHERE q = 'D:\x' AND p = 'C:\'",
        ],
    );
    gives_for(
        READ_ONLY,
        NO,
        &[
            r"SELECT * FROM t WHERE p = 'C:\' AND q = 'D:\x'",
            r"SELECT * FROM t WHERE p = 'C:\' AND q = '\! id'",
            r"SELECT '\', '\_; DROP TABLE t; -- '",
            // `psql` drops the rest of the first line, with its quote.
            "SELECT 'a\\'b\\'\n; DROP TABLE t; --'",
        ],
    );
}

#[test]
fn text_that_does_not_parse_is_not_read_only() {
    gives_for(
        READ_ONLY,
        NO,
        &[
            "",
            ";",
            "-- a",
            "SELECT (",
            "SELECT 'a",
            "SELECT 1 a END",
            "é",
            "'\\é",
        ],
    );
    gives(READ_ONLY, &[("1", None), (r#"["SELECT 1"]"#, None)]);
}

#[test]
fn deep_or_long_sql_exhausts_neither_the_stack_nor_the_time() {
    let nest =
        |open: &str, close: &str, n| format!("SELECT {}1{}", open.repeat(n), close.repeat(n));
    gives_for(
        READ_ONLY,
        YES,
        &[
            nest("(SELECT ", ")", 28),
            nest("12345, ", "", 8000),
            nest("1+", "", 8000),
            nest("", " UNION SELECT 1", 2000),
        ],
    );
    gives_for(
        READ_ONLY,
        None,
        &[
            nest("1+", "", 9000),
            nest(" ", "", 200_000),
            nest("1 DIV ", "", 4000),
        ],
    );
    // Whether the answer is no or there is none, the broken end means that it isn't yes.
    #[rustfmt::skip]
    let shapes = [
        ("(", ")"), ("NOT ", ""), ("- ", ""), ("f(", ")"), ("CASE WHEN ", ""), ("ARRAY[", "]"),
        ("CAST(", " x)"), ("* FROM (", " x x)"), ("* FROM (SELECT ", ")"), ("INTERVAL ", ""),
        ("1::ARRAY<", ">"), ("position(", " x)"), ("", "!"), ("1 FROM t JOIN ", ""), ("", "::a[]"),
        ("1 IN ((SELECT ", ") x)"), ("a.b(", ").c"), ("{d ", "}"), ("ceil(", ",,)"),
    ];
    let policy = load(READ_ONLY).unwrap();
    for (open, close) in shapes {
        for depth in [7, 60, 2000] {
            let broken = nest(open, close, depth) + " )(";
            assert_ne!(value_for(&policy, &broken).as_deref(), YES);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn no_mix_of_signs_that_only_some_databases_quote_with_hides_a_write(
        pairs in prop::collection::vec([r#"([\\$#@:e1é\[\]` (),]|--|::|\$\$){0,6}"#; 2], 200),
    ) {
        let policy = load(READ_ONLY).unwrap();
        for [before, after] in pairs {
            let query = format!("SELECT {before}\n; DROP TABLE t {after}");
            prop_assert!(value_for(&policy, &query).as_deref() == NO, "{query:?}");
        }
    }
}
