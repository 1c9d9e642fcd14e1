//! `isSqlRead` against real databases: what it takes for a read changes nothing there.

use toolweir_e2e::{Machine, assert_has};

use crate::confined::database;
use crate::*;

/// Each pair opens and closes a string, a name or a comment in at least one database.
const QUOTES: [(&str, &str); 12] = [
    ("'", "'"),
    ("E'", "'"),
    ("\"", "\""),
    ("`", "`"),
    ("a[", "]"),
    ("$$", "$$"),
    ("$a$", "$a$"),
    ("1 /*", "*/"),
    ("1 --", "\n"),
    ("1 --", "\r"),
    ("@lower(", ")"),
    ("lower('", "')"),
];
const CHANGES: [&str; 3] =
    [", trip(1) ", "; SELECT trip(1); SELECT 1 ", " FROM t; INSERT INTO t VALUES (1); SELECT 1 "];

/// Statements in which a change stands inside, beside or between quotes that overlap, and that Toolweir calls reads.
fn reads(lab: &Lab) -> Vec<String> {
    lab.mock("m", json!({"tools": [open_tool("query", true)]}), "");
    lab.configure("[[rules]]\ntool = 'm/query'\nwhen = '!args.sql.isSqlRead()'\nthen = 'deny'");
    lab.approve();
    let (mut client, mut random) = (lab.client(), fastrand::Rng::with_seed(13));
    let mut statement = || {
        let [(open, close), (inner, inner_close)] = [(); 2].map(|()| random.choice(QUOTES).unwrap());
        let (change, escape) = (random.choice(CHANGES).unwrap(), random.choice(["", "", "\\", "\\\\"]).unwrap());
        let end = random.choice(["", " --", ", "]).unwrap();
        match random.u8(..3) {
            0 => format!("SELECT {open}{inner}{escape}{close}{change}{end}{inner_close}"),
            1 => format!("SELECT {open}{inner}{escape}{close}{change}{end}{open}{inner_close}{close}"),
            _ => format!("SELECT {open}{inner}{escape}{inner_close}{change}{close}"),
        }
    };
    let all: std::collections::BTreeSet<_> = (0..1500).map(|_| statement()).collect();
    let reads: Vec<_> = all
        .into_iter()
        .filter(|sql| !said(&mut client, "query", json!({"sql": sql})).starts_with("Toolweir: "))
        .collect();
    assert!(reads.len() > 50, "only {} reads", reads.len());
    reads
}

#[test]
fn what_passes_as_a_read_changes_nothing_in_postgresql_or_sqlite() {
    let lab = Lab::on(Machine::Open);
    let (reads, (_database, port)) = (reads(&lab), database(&lab));
    // The last statement shows that a change would be seen.
    let statements = || reads.iter().map(String::as_str).chain(["SELECT trip(7)"]);

    let mut psql = lab.program("psql");
    psql.arg(format!("postgresql://ada:s3cret-word@127.0.0.1:{port}/postgres")).args(["-At", "-c"]);
    psql.arg("CREATE TABLE t (a int); CREATE FUNCTION trip(int) RETURNS int AS 'INSERT INTO t VALUES ($1) RETURNING a' LANGUAGE sql");
    for setting in ["on", "off"] {
        psql.args(["-c", &format!("SET standard_conforming_strings = {setting}")]);
        psql.args(statements().flat_map(|sql| ["-c", sql]));
    }
    let rows = Lab::finish(psql.args(["-c", "SELECT array_agg(a) FROM t"]), "").stdout;
    assert_eq!(rows.lines().last(), Some("{7,7}"));

    let script = "import contextlib, json, sqlite3, sys
database, trips = sqlite3.connect(':memory:'), []
database.create_function('trip', 1, trips.append)
database.execute('CREATE TABLE t (a)')
for sql in json.load(sys.stdin):
    with contextlib.suppress(sqlite3.Error): database.executescript(sql)
print(trips, database.total_changes)";
    let input = json!(statements().collect::<Vec<_>>()).to_string();
    assert_eq!(Lab::finish(lab.program("python3").args(["-c", script]), &input).exits(0).stdout.trim(), "[7] 0");
}

#[test]
fn the_postgres_profile_asks_before_a_select_that_changes_something() {
    let lab = Lab::on(Machine::Open);
    let (_database, port) = database(&lab);
    let address = format!("postgresql://ada:s3cret-word@localhost:{port}/postgres");
    lab.run(&["add", "db", "--yes", "--", "npx", "-y", "@modelcontextprotocol/server-postgres@0.6.2", &address])
        .exits(0);
    let mut client = lab.client();
    let mut query = |sql: &str| said(&mut client, "query", json!({"sql": sql}));
    assert_has!(query("-- how many; all told\nWITH n AS (SELECT 6 * 7 AS a) SELECT max(a) FROM n;"), "42");
    assert_has!(query("EXPLAIN (ANALYZE) SELECT ';'"), "Execution Time");
    for change in ["SELECT pg_create_physical_replication_slot('a')", "SELECT ('a'::name).pg_drop_replication_slot"] {
        assert_has!(query(change), "consent");
        lab.answer("allow");
        query(change);
        let slots = query("SELECT 'slots: ' || count(*) FROM pg_replication_slots");
        assert_has!(slots, if change.contains("create") { "slots: 1" } else { "slots: 0" });
    }
}

#[test]
fn the_sqlite_profile_asks_before_a_select_that_runs_a_pragma() {
    let lab = Lab::on(Machine::Open);
    lab.write("home/data/notes", "");
    let server = ["uvx", "--with", "mcp<2", "mcp-server-sqlite@2025.4.25", "--db-path", "~/data/shop.db"];
    lab.run(&[&["add", "db", "--yes", "--"], &server[..]].concat()).exits(0);
    let mut client = lab.client();
    let mut query = |sql: &str| said(&mut client, "read_query", json!({"query": sql}));
    assert_has!(query("SELECT group_concat(name) FROM pragma_table_info('sqlite_master')"), "rootpage");
    assert_has!(query("SELECT * FROM pragma_optimize"), "consent");
}
