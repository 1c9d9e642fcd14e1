//! Which SQL `isSqlRead` takes for a read.

use crate::*;

fn misjudged<'a>(statements: impl IntoIterator<Item = &'a str>, is_read: bool) -> Vec<&'a str> {
    let scene = Scene::new("tools.change.cases = [{ when = 'args.sql.isSqlRead()', effect = 'read' }]");
    statements.into_iter().filter(|sql| (scene.call("change", json!({"sql": sql})) == "read") != is_read).collect()
}

#[test]
fn everyday_queries_are_reads() {
    let reads = [
        "select 1",
        "  SELECT * FROM users;  \n",
        "-- what's new?\r\nSELECT /* all; of them */ * FROM t; -- done",
        "SELECT 'a; DROP TABLE t', 'it''s', \"odd; name\" FROM t WHERE note = 'delete (this)'",
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 9) SELECT sum(i) FROM n",
        "WITH a AS MATERIALIZED (SELECT 1) SELECT * FROM a",
        "EXPLAIN SELECT * FROM t",
        "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM t",
        "EXPLAIN QUERY PLAN SELECT * FROM t",
        "SHOW search_path",
        "VALUES (1, 'a')",
        "TABLE users",
        "(SELECT 1) UNION (SELECT 2) ORDER BY 1 LIMIT 1",
        "SELECT DISTINCT ON (u.id) u.id, count(*) FILTER (WHERE o.paid) FROM public.users u JOIN orders o USING (id) GROUP BY ROLLUP (u.id)",
        "SELECT rank() OVER (PARTITION BY a ORDER BY b DESC NULLS LAST), percentile_cont(0.5) WITHIN GROUP (ORDER BY b) FROM t",
        "SELECT date_trunc('day', now() - INTERVAL '7 days') AT TIME ZONE 'UTC', EXTRACT(EPOCH FROM at), CURRENT_DATE FROM t",
        "SELECT price::numeric(10,2), CAST(a AS varchar(5)), a::text||lower('X'), '{1}'::int[] FROM t WHERE a=-1 AND b<>-2",
        "SELECT doc->>'a', doc #>> '{a,b}', doc ? 'k', doc @> '{\"a\":[1]}', tags[1], ARRAY['a','b'] && tags FROM t",
        "SELECT e.key, e.value FROM t, LATERAL jsonb_each(t.doc) e",
        "SELECT g.n, x FROM generate_series(1, 3) AS g(n), unnest(ARRAY[1]) x",
        "SELECT * FROM t WHERE a ~* '^\\d+$' AND b ILIKE ANY (ARRAY['a%']) AND c IS DISTINCT FROM $1",
        "SELECT * FROM t WHERE a LIKE 'x\\_%' ESCAPE '\\'",
        "SELECT c.relname, pg_catalog.pg_size_pretty(pg_total_relation_size(c.oid)) FROM pg_catalog.pg_class c",
        "SELECT substring(a FROM 1 FOR 2), trim(BOTH ' ' FROM a), CASE WHEN (a) IS NULL THEN (1) ELSE (2) END FROM t",
        "SELECT * FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.a = t.a) OFFSET 5 FETCH FIRST 5 ROWS ONLY",
        "SELECT `a`, [unit price], strftime('%Y', at) FROM [Order Details] WHERE a GLOB 'x*' AND b == 1 LIMIT 1, 2",
        "SELECT m.name, p.name, p.\"notnull\" FROM sqlite_master m JOIN pragma_table_info(m.name) p",
        "PRAGMA table_info(users);",
        "pragma user_version",
        "SELECT u.email, v.email, w.email FROM \"user\" u, \"User\" v, public.user w",
        "SELECT day.day::date FROM generate_series(1, 2) day",
        r"SELECT replace(path, '\\', '/'), enum_range(NULL::mood), ST_AsText(place), text(a) FROM t TABLESAMPLE SYSTEM (1)",
        "SELECT größe AS \"update\", t.delete FROM t",
    ];
    assert_eq!(misjudged(reads, true), [""; 0]);
}

#[test]
fn a_change_at_any_depth_and_an_unknown_function_are_not() {
    let others = [
        "",
        "-- nothing",
        "DELETE FROM t",
        "SELECT 1; SELECT 2",
        "SHOW x; DROP TABLE t",
        "SELECT 1 END; DROP TABLE t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a",
        "SELECT * FROM (WITH a AS (UPDATE t SET a = 1 RETURNING a) SELECT * FROM a) b",
        "EXPLAIN ANALYZE DELETE FROM t",
        "EXPLAIN ANALYZE CREATE TABLE u AS SELECT 1",
        "EXPLAIN ANALYZE EXECUTE prepared",
        "SELECT * INTO copy FROM t",
        "SELECT $1INTO copy",
        "SELECT * FROM t FOR UPDATE",
        "SELECT * FROM t FOR SHARE",
        "SELECT 1 FOR SHARE",
        "SET ROLE admin",
        "COPY t TO PROGRAM 'true'",
        "PRAGMA user_version = 5",
        "PRAGMA user_version(5)",
        "PRAGMA optimize",
        "SELECT * FROM pragma_optimize",
        "SELECT * FROM 'PRAGMA_optimize'",
        "SELECT pg_terminate_backend(1)",
        "SELECT * FROM pg_drop_replication_slot('a')",
        "SELECT 1 FROM t ORDER BY lower(nextval /* x */ ('s')::text)",
        "SELECT 1 LIMIT setval('s', 1)",
        "SELECT tags[nextval(1)] FROM t",
        "SELECT query_to_xml('DELETE FROM t', true, true, '')",
        "SELECT public.lower('a')",
        "SELECT \"LOWER\"('a')",
        "SELECT \"in\"('a')",
        "SELECT [load_extension]('a')",
        "SELECT * FROM 'fsdir'('/')",
        "SELECT * FROM t TABLESAMPLE mine(1)",
        "SELECT (1).pg_terminate_backend",
        "SELECT (ARRAY[1])[1].pg_terminate_backend",
        "SELECT p.pg_terminate_backend FROM generate_series(1, 9) p",
        "SELECT unnest.pg_terminate_backend FROM unnest(ARRAY[1])",
        "SELECT system('id')",
        "SELECT * FROM next(1) n",
        "SELECT u.nextval FROM user u",
        "SELECT nextval.nextval FROM unnest(ARRAY['s']) nextval(a)",
        "SELECT mine.mine FROM json_array_elements('[1]') mine",
        "SELECT btrim.nextval FROM trim('s')",
        "SELECT u.pg_drop_replication_slot FROM current_user u",
        "SELECT g.nextval FROM generate_series(1, 2) g, (SELECT 1 FROM generate_series(1, 2) g(nextval)) x",
    ];
    assert_eq!(misjudged(others, false), [""; 0]);
}

#[test]
fn text_that_a_database_could_split_differently_is_not() {
    let others = [
        "SELECT 'a\\'' ; DROP TABLE t; --'",
        r"SELECT '\\\'' ; DROP TABLE t; --'",
        "SELECT E'\\', '; DROP TABLE t; --'",
        "SELECT 1 /* /* */ , '*/ ; DROP TABLE t; --'",
        "SELECT 1 /* open",
        "SELECT 1 -- a\r; DROP TABLE t",
        "SELECT 1 /*! ; DROP TABLE t */",
        "SELECT 1 # '\n; DROP TABLE t; -- '",
        "SELECT $$'$$; DROP TABLE t; --'",
        "SELECT $a$ $a$",
        "SELECT a['], load_extension(1) --']",
        "SELECT `'`; DROP TABLE t; --'",
        "SELECT @lower('),load_extension(1)--')",
        "SELECT U&\"\\0067\".nextval FROM generate_series(1, 2) g",
        "SELECT 1\0; DROP TABLE t",
    ];
    assert_eq!(misjudged(others, false), [""; 0]);
}

#[test]
fn deep_and_long_input_ends_without_overflowing_the_stack() {
    let nested = |open: &str, close: &str, depth| format!("SELECT {}1{}", open.repeat(depth), close.repeat(depth));
    let long = [
        nested("1+", "", 4990),
        nested("1 UNION SELECT ", "", 3300),
        format!("SELECT 1 IN ({}1)", "1,".repeat(4000)),
        nested("(SELECT ", ")", 12),
    ];
    assert_eq!(misjudged(long.iter().map(String::as_str), true).len(), 0);
    let too_much = [
        nested("(", ")", 4000),
        nested("NOT ", "", 4000),
        nested("1+", "", 100_000),
        nested("a.", "", 4000),
        nested("1 GLOB ", "", 4000),
        nested("position(", " ,)", 45),
        nested("CAST(", " x y)", 45),
        nested("* FROM (SELECT ", " x y)", 24),
        format!("SELECT 1::{}int{} x y", "ARRAY<".repeat(3000), "> ".repeat(3000)),
        format!("SELECT 1::int{} x y", "[]".repeat(4900)),
        format!("SELECT * FROM {}t x y", "t JOIN ".repeat(4900)),
    ];
    assert_eq!(misjudged(too_much.iter().map(String::as_str), false).len(), 0);
}
