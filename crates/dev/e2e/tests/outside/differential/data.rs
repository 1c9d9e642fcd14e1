//! Servers that keep rows, a graph or a browser's session.

use toolweir_e2e::console::browser;
use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has};

use super::run::{Outcome, Run};
use super::{Scene, Server, Step};
use crate::confined::database;
use crate::*;

/// Returns what the last step left.
fn compared(lab: &mut Lab, scene: &Scene) -> Outcome {
    Run::prepare(lab, scene);
    scene.install(lab);
    let mut outcomes = scene.compare(lab, scene.servers[0].name);
    assert_eq!(outcomes.iter().map(|outcome| &*outcome.notice).collect::<String>(), "", "nothing here needs a notice");
    outcomes.pop().unwrap()
}

#[test]
fn sqlite_shares_a_database_in_the_home_with_the_users_own_program() {
    const USERS_PROGRAM: &str = r#"exec python3 -uc "
import os, sqlite3, sys
database = sqlite3.connect(os.path.expanduser('~/shop.db'), isolation_level=None)
print(database.execute('PRAGMA journal_mode = WAL').fetchall())
for line in sys.stdin:
    print(database.execute(line).fetchall())""#;
    const ROWS: &str = r#"python3 -c "
import os, sqlite3
database = sqlite3.connect(os.path.expanduser('~/shop.db'))
print(*database.execute('PRAGMA integrity_check'), *database.execute('SELECT name FROM sqlite_schema'))
print(*database.execute('SELECT substr(item, 1, 9), length(item) FROM orders'))""#;
    let mut lab = Lab::on(Machine::Open);
    let call = |tool, query: &str| Step::Call("sqlite", tool, json!({"query": query}));
    let read = || call("read_query", "SELECT substr(item, 1, 9), length(item) FROM orders");
    let scene = Scene {
        servers: vec![Server {
            name: "sqlite",
            launcher: "uvx --with mcp<2 mcp-server-sqlite@2025.4.25",
            program: "mcp-server-sqlite",
            args: vec!["--db-path".into(), lab.path("home/shop.db").display().to_string()],
            options: "",
        }],
        setup: r#"cd; python3 -c "import sqlite3; sqlite3.connect('shop.db').execute('CREATE TABLE orders (item)')""#
            .into(),
        observe: ROWS.into(),
        alongside: Some(USERS_PROGRAM.into()),
        varying: &["shop.db"],
        steps: vec![
            Step::Tell("INSERT INTO orders VALUES ('tea')".into()),
            read(),
            call("write_query", "INSERT INTO orders VALUES ('milk')"),
            Step::Tell("SELECT * FROM orders".into()),
            call("write_query", &format!("INSERT INTO orders VALUES ('{}')", "oat cake, ".repeat(500_000))),
            Step::Tell("INSERT INTO orders VALUES ('jam')".into()),
            Step::Tell("PRAGMA wal_checkpoint(TRUNCATE)".into()),
            call("create_table", "CREATE TABLE guests (name)"),
            Step::Tell("PRAGMA journal_mode = DELETE".into()),
            call("write_query", "DELETE FROM orders WHERE item = 'tea'"),
            read(),
        ],
        ..Scene::default()
    };
    assert_has!(
        compared(&mut lab, &scene).observed,
        "('ok',)",
        "guests",
        "('milk', 4) ('oat cake,', 5000000) ('jam', 3)"
    );
}

#[test]
fn memory_keeps_the_same_graph_in_a_file_in_the_home() {
    let mut lab = Lab::on(Machine::Open);
    lab.env.push(("MEMORY_FILE_PATH".into(), lab.path("home/graph.jsonl").display().to_string()));
    let call = |tool, arguments| Step::Call("memory", tool, arguments);
    let city = |name| json!({"name": name, "entityType": "city", "observations": ["Cold"]});
    let scene = Scene {
        servers: vec![Server {
            name: "memory",
            launcher: "npx -y @modelcontextprotocol/server-memory@2026.8.31",
            program: "mcp-server-memory",
            args: Vec::new(),
            options: "--env MEMORY_FILE_PATH",
        }],
        setup: "touch ~/graph.jsonl".into(),
        steps: vec![
            call("create_entities", json!({"entities": [city("Oslo"), city("Tromsø")]})),
            call("create_relations", json!({"relations": [{"from": "Oslo", "to": "Tromsø", "relationType": "flies"}]})),
            Step::User("sed -i s/Cold/Mild/ ~/graph.jsonl".into()),
            call("search_nodes", json!({"query": "Mild"})),
            call("add_observations", json!({"observations": [{"entityName": "Bergen", "contents": ["Wet"]}]})),
            call("delete_entities", json!({"entityNames": ["Oslo"]})),
            call("read_graph", json!({})),
        ],
        ..Scene::default()
    };
    let last = compared(&mut lab, &scene);
    assert_has!(last.files["home/graph.jsonl"].clone() + &last.answer.to_string(), "Mild", "Tromsø");
}

#[test]
fn postgres_gives_the_same_rows() {
    let (own, mut lab) = (Lab::on(Machine::Open), Lab::on(Machine::Open));
    let (_database, port) = database(&own);
    let address = format!("postgresql://ada:s3cret-word@localhost:{port}/postgres");
    let psql = |sql: &str| format!("psql -qAt {address} -c \"{sql}\"");
    let query = |sql: &str| Step::Call("postgres", "query", json!({"sql": sql}));
    let scene = Scene {
        servers: vec![Server {
            name: "postgres",
            launcher: "npx -y @modelcontextprotocol/server-postgres@0.6.2",
            program: "mcp-server-postgres",
            args: vec![address.clone()],
            options: "",
        }],
        setup: psql("DROP TABLE IF EXISTS orders; CREATE TABLE orders (item text, price numeric, tags jsonb)"),
        observe: psql("SELECT * FROM orders ORDER BY item"),
        steps: vec![
            Step::User(psql("INSERT INTO orders VALUES ('Zwölf', 12345678901234567890.10, '[1, null]')")),
            query("SELECT *, 9007199254740993::int8 AS large, '\\x00ff'::bytea FROM orders"),
            query("INSERT INTO orders VALUES ('refused by the server')"),
            query("COMMIT; INSERT INTO orders VALUES ('tea', 2, '{}')"),
            query("SELECT n, md5(n::text) FROM generate_series(1, 5000) AS n"),
            query("SELECT missing FROM orders"),
        ],
        ..Scene::default()
    };
    assert_has!(compared(&mut lab, &scene).observed, "tea|2|{}", "Zwölf|");
}

#[test]
fn playwright_sends_the_same_form_and_saves_the_same_file() {
    let site = MockSite::new(|request| match request.body.as_str() {
        "" => "<html><body><form method=post><input name=item><button>Order</button></form></body></html>".into(),
        order => format!("<html><body><h1>Ordered {order}</h1></body></html>"),
    });
    let mut lab = Lab::on(Machine::Open);
    let call = |tool, arguments| Step::Call("browser", tool, arguments);
    let scene = Scene {
        servers: vec![Server {
            name: "browser",
            launcher: "npx -y @playwright/mcp@0.0.88",
            program: "playwright-mcp",
            args: ["--headless", "--isolated", "--no-sandbox", "--executable-path", browser()].map(Into::into).into(),
            options: "--net localhost:*",
        }],
        // The browser's caches go to the server's own home, and its pages are saved under the time of day.
        varying: &["home/.", "/page-", "/console-"],
        setup: "mkdir .playwright-mcp; touch .playwright-mcp/earlier.md".into(),
        has_times: true,
        steps: vec![
            call("browser_navigate", json!({"url": format!("http://localhost:{}/", site.port)})),
            call("browser_type", json!({"element": "item", "target": "input", "text": "tea"})),
            call("browser_click", json!({"element": "order", "target": "button"})),
            call("browser_evaluate", json!({"function": "() => document.body.innerText"})),
            call("browser_snapshot", json!({"filename": lab.path("project/.playwright-mcp/order.md")})),
        ],
        ..Scene::default()
    };
    assert_has!(compared(&mut lab, &scene).files["project/.playwright-mcp/order.md"], "Ordered item=tea");
    assert_eq!(site.requests().iter().filter(|request| request.body == "item=tea").count(), 4, "one for each run");
}
